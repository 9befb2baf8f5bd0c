// Actor plays one process of a benchmark, named by its first argument: a caller
// of the limiter at the address in its second, or the floor, which serves there.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/loadtest/peers/caller"
)

func main() {
	daily := flag.Int("daily", 0, "what redis_rate allows a key in a day, in place of the usual limit")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: actor [-daily N] none|grl|grl_quota|redis_rate|rls|floor ADDR")
	}
	limit := redis_rate.PerSecond(caller.Limit)
	if *daily > 0 {
		limit = redis_rate.Limit{Rate: *daily, Burst: *daily, Period: 24 * time.Hour}
	}
	if err := play(flag.Arg(0), flag.Arg(1), limit); err != nil {
		log.Fatal(err)
	}
}

func play(part, addr string, limit redis_rate.Limit) error {
	switch part {
	case "none":
		return caller.Serve(func(string) (bool, error) { return true, nil })
	case "grl", "grl_quota":
		return callGRL(addr, part == "grl_quota")
	case "redis_rate":
		return callRedis(addr, limit)
	case "rls":
		return callRLS(addr)
	case "floor":
		return serveFloor(addr)
	}
	return fmt.Errorf("no part is called %q", part)
}

func callGRL(addr string, quota bool) error {
	limiter, err := enforcement.New(enforcement.Config{NATS: "nats://" + addr, Zone: "us/a", Services: []string{caller.Service}})
	if err != nil {
		return err
	}
	defer limiter.Close()
	if quota {
		return caller.Serve(func(key string) (bool, error) {
			r := enforcement.Request{Service: caller.Service, Procedure: "/geocode"}
			return limiter.Check(context.Background(), r, enforcement.Attributes{"user": key}).Allowed, nil
		})
	}
	return caller.Serve(func(key string) (bool, error) {
		return limiter.Decide(enforcement.Request{Service: caller.Service, Caller: key, Procedure: "/geocode"}).Allowed, nil
	})
}

func callRedis(addr string, limit redis_rate.Limit) error {
	limiter := redis_rate.NewLimiter(redis.NewClient(&redis.Options{Addr: addr}))
	return caller.Serve(func(key string) (bool, error) {
		res, err := limiter.Allow(context.Background(), key, limit)
		return err == nil && res.Allowed > 0, err
	})
}

// callRLS stands in for an Envoy worker: one connection, with fixed windows and
// so no pings to size them.
func callRLS(addr string) error {
	const window = 16 << 20
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := rls.NewRateLimitServiceClient(conn)
	return caller.Serve(func(key string) (bool, error) {
		res, err := client.ShouldRateLimit(context.Background(), &rls.RateLimitRequest{
			Domain:      caller.Service,
			Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "caller", Value: key}}}},
		})
		return res.GetOverallCode() == rls.RateLimitResponse_OK, err
	})
}

type alwaysOK struct{}

func (alwaysOK) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func serveFloor(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	rls.RegisterRateLimitServiceServer(server, alwaysOK{})
	return server.Serve(listener)
}
