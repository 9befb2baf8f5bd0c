package grlgrpc_test

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement/grlgrpc"
	"github.com/grl/grl/enforcement/pointtest"
)

const (
	check = " /grpc.health.v1.Health/Check "
	watch = " /grpc.health.v1.Health/Watch "
)

// A service fails calls that reach it with a pass, and may make calls of its own.
type service struct {
	healthpb.UnimplementedHealthServer
	backend healthpb.HealthClient
}

func (s service) Check(ctx context.Context, r *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	if len(md["grl-pass"]) > 0 {
		return nil, status.Error(codes.Internal, "the handler got a pass")
	}
	if s.backend != nil {
		return s.backend.Check(metadata.NewOutgoingContext(ctx, md), r)
	}
	return &healthpb.HealthCheckResponse{}, nil
}

func (s service) Watch(r *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	reply, err := service{}.Check(stream.Context(), r)
	for i := 0; i < 3 && err == nil; i++ {
		err = stream.Send(reply)
	}
	return err
}

func serverSide(t *testing.T, l *pointtest.Limiter, cfg grlgrpc.ServerConfig) []grpc.ServerOption {
	cfg.Service = "maps"
	unary, stream, err := grlgrpc.ServerInterceptors(l.Limiter, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream)}
}

func callingSide(t *testing.T, l *pointtest.Limiter, cfg grlgrpc.ClientConfig) []grpc.DialOption {
	cfg.Service = "maps"
	unary, stream, err := grlgrpc.ClientInterceptors(l.Limiter, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(unary), grpc.WithChainStreamInterceptor(stream)}
}

func serve(t *testing.T, s service, options ...grpc.ServerOption) string {
	server, ln := grpc.NewServer(options...), pointtest.Must(net.Listen("tcp", "127.0.0.1:0"))
	healthpb.RegisterHealthServer(server, s)
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	return ln.Addr().String()
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) healthpb.HealthClient {
	options = append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)
	conn := pointtest.Must(grpc.NewClient(addr, options...))
	t.Cleanup(func() { _ = conn.Close() })
	return healthpb.NewHealthClient(conn)
}

type outcome struct {
	code              codes.Code
	message, trailers string
}

var (
	served  = outcome{}
	refused = outcome{codes.ResourceExhausted, "rate limited by rule no-greed", "1 no-greed 1000"}
)

// wantBoth makes a unary call and opens a stream, with keys and values as metadata.
func wantBoth(t *testing.T, client healthpb.HealthClient, want outcome, pairs ...string) {
	t.Helper()
	ctx := metadata.AppendToOutgoingContext(t.Context(), pairs...)
	judge := func(kind string, err error, trailers metadata.MD) {
		t.Helper()
		facts := append(append(trailers["retry-after"], trailers["grl-rule"]...), trailers["grpc-retry-pushback-ms"]...)
		if got := (outcome{status.Code(err), status.Convert(err).Message(), strings.Join(facts, " ")}); got != want {
			t.Errorf("%s: got %+v, want %+v", kind, got, want)
		}
	}
	var unary, streamed metadata.MD
	_, err := client.Check(ctx, &healthpb.HealthCheckRequest{Service: "abc"}, grpc.Trailer(&unary))
	judge("unary", err, unary)
	stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{}, grpc.Trailer(&streamed))
	for i := 0; i < 3 && err == nil; i++ {
		_, err = stream.Recv()
	}
	judge("stream", err, streamed)
}

func TestBothSidesGiveTheSameRefusal(t *testing.T) {
	l := pointtest.NewLimiter(t)
	bare := serve(t, service{})
	for _, client := range []healthpb.HealthClient{
		dial(t, serve(t, service{}, serverSide(t, l, grlgrpc.ServerConfig{})...)),
		dial(t, bare, callingSide(t, l, grlgrpc.ClientConfig{Caller: "greedy"})...),
	} {
		wantBoth(t, client, refused, "rpc-caller", "greedy", "grl-pass", "made-up")
		l.WantCounted("greedy"+check+"1", "greedy"+watch+"1")
	}
}

func TestTheCallerAndCostReachTheLimiter(t *testing.T) {
	client, server := pointtest.NewLimiter(t), pointtest.NewLimiter(t)
	cost := func(_ context.Context, _ string, request any) uint32 {
		r, _ := request.(*healthpb.HealthCheckRequest)
		return uint32(len(r.GetService()))
	}
	addr := serve(t, service{}, serverSide(t, server, grlgrpc.ServerConfig{CallerHeader: "X-App", Cost: cost})...)
	wantBoth(t, dial(t, addr, callingSide(t, client, grlgrpc.ClientConfig{Caller: "eats", CallerHeader: "x-app", Cost: cost})...),
		served, "x-app", "greedy", "grl-pass", "made-up")
	for _, l := range []*pointtest.Limiter{client, server} {
		l.WantCounted("eats"+check+"3", "eats"+watch+"1")
	}
}

func TestOnlyAVerifiedCertificateNamesTheCaller(t *testing.T) {
	l, ca := pointtest.NewLimiter(t), pointtest.NewAuthority()
	limit := serverSide(t, l, grlgrpc.ServerConfig{CallerFromCertificate: true})
	for _, c := range []struct {
		auth   tls.ClientAuthType
		signer *pointtest.Authority
		want   string
	}{
		{tls.RequireAndVerifyClientCert, ca, "spiffe://corp/eats"},
		{tls.RequireAnyClientCert, pointtest.NewAuthority(), "unknown"},
	} {
		addr := serve(t, service{}, append(limit, grpc.Creds(credentials.NewTLS(ca.Server(c.auth))))...)
		creds := credentials.NewTLS(ca.Client(c.signer.Issue("cn", "", "spiffe://corp/eats")))
		wantBoth(t, dial(t, addr, grpc.WithTransportCredentials(creds)), served, "rpc-caller", "vip")
		l.WantCounted(c.want+check+"1", c.want+watch+"1")
	}
	wantBoth(t, dial(t, serve(t, service{}, limit...)), served, "rpc-caller", "vip")
	l.WantCounted("unknown"+check+"1", "unknown"+watch+"1")
}

func TestACallThroughFourPointsCountsOnce(t *testing.T) {
	first, later, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	server, client := grlgrpc.ServerConfig{PassKeyFile: key}, grlgrpc.ClientConfig{Caller: "eats", PassKeyFile: key}
	upstream := serve(t, service{}, append(serverSide(t, later, server), serverSide(t, later, server)...)...)
	wantBoth(t, dial(t, upstream, append(callingSide(t, first, client), callingSide(t, later, client)...)...), served)
	first.WantCounted("eats"+check+"1", "eats"+watch+"1")
	later.WantCounted()
}

func TestAHandlersOwnCallIsANewRequest(t *testing.T) {
	l := pointtest.NewLimiter(t)
	backend := dial(t, serve(t, service{}), callingSide(t, l, grlgrpc.ClientConfig{Caller: "eats"})...)
	wantBoth(t, dial(t, serve(t, service{backend: backend}, serverSide(t, l, grlgrpc.ServerConfig{})...)), served, "rpc-caller", "eats")
	l.WantCounted("eats"+check+"2", "eats"+watch+"1")
}

func TestAStreamsContextExcusesNoOtherCall(t *testing.T) {
	l := pointtest.NewLimiter(t)
	client := dial(t, serve(t, service{}), callingSide(t, l, grlgrpc.ClientConfig{Caller: "eats"})...)
	stream := pointtest.Must(client.Watch(t.Context(), &healthpb.HealthCheckRequest{}))
	pointtest.Must(client.Watch(stream.Context(), &healthpb.HealthCheckRequest{}))
	l.WantCounted("eats" + watch + "2")
}
