package grlgrpc_test

import (
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlgrpc"
)

func ExampleServerInterceptors() {
	limiter, err := enforcement.New(enforcement.Config{Zone: "us/a", Services: []string{"maps"}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	unary, stream, err := grlgrpc.ServerInterceptors(limiter, grlgrpc.ServerConfig{Service: "maps"})
	if err != nil {
		log.Fatal(err)
	}

	server := grpc.NewServer(grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream))
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	log.Print(server.Serve(listener))
}

func ExampleClientInterceptors() {
	limiter, err := enforcement.New(enforcement.Config{Zone: "us/a", Services: []string{"maps"}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	unary, stream, err := grlgrpc.ClientInterceptors(limiter, grlgrpc.ClientConfig{Service: "maps", Caller: "eats"})
	if err != nil {
		log.Fatal(err)
	}

	conn, err := grpc.NewClient("127.0.0.1:8080", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(unary), grpc.WithChainStreamInterceptor(stream))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}
