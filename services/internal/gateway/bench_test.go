package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// The benchmark starts this binary again for each server, so that the operating
// system accounts for their CPU apart from the clients'.
const serverVariable, natsVariable = "BENCH_SERVER", "BENCH_NATS"

func TestMain(m *testing.M) {
	if kind := os.Getenv(serverVariable); kind != "" {
		serveUntilEOF(kind)
		return
	}
	os.Exit(m.Run())
}

type alwaysOK struct{}

func (alwaysOK) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: ok}, nil
}

func serveUntilEOF(kind string) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	floor := func(server *grpc.Server) {
		rls.RegisterRateLimitServiceServer(server, alwaysOK{})
		go func() { _ = server.Serve(ln) }()
	}
	switch kind {
	case "floor":
		floor(grpc.NewServer())
	case "tuned-floor":
		floor(newServer(nil))
	default:
		g := must(New(Config{}, ln, http.NewServeMux(), newLimiter(os.Getenv(natsVariable)), quiet, prometheus.NewRegistry()))
		go func() { _ = g.Run(context.Background()) }()
	}
	fmt.Println(ln.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// BenchmarkDecision compares the CPU of three server processes: the gateway,
// dropping half of its requests; a grpc-go server that only answers OK; and that
// server with the gateway's gRPC options. They take short turns under the same
// requests. The gateway's figure includes its reports, and its idle turns.
func BenchmarkDecision(b *testing.B) {
	b.Run("one-descriptor", func(b *testing.B) {
		compare(b, func(i int) *rls.RateLimitRequest {
			return request(fmt.Sprintf("caller=app-%d procedure=/geocode/v%d?q=main+street", i%10, i/10))
		})
	})
	b.Run("three-descriptors", func(b *testing.B) {
		compare(b, func(i int) *rls.RateLimitRequest {
			return request(fmt.Sprint("caller=app-", i%10), fmt.Sprintf("procedure=/geocode/v%d?q=main+street", i/10), fmt.Sprint("remote_address=10.0.0.", i))
		})
	})
}

func compare(b *testing.B, nth func(int) *rls.RateLimitRequest) {
	requests := make([]*rls.RateLimitRequest, 100)
	for i := range requests {
		requests[i] = nth(i)
	}
	url := natstest.Start(b).URL()
	repeatRatios(b, url,
		schema.Ratio{Caller: "↳procedure:*", Procedure: "*", Pattern: true},
		schema.Ratio{Caller: "*", Procedure: "*", Pattern: true, Drop: 0.5, Rule: "whole-service"})
	floor, tuned, gateway := spawn(b, "floor", url), spawn(b, "tuned-floor", url), spawn(b, "gateway", url)
	polltest.Until(b, "drops", func() bool {
		return must(gateway.client.ShouldRateLimit(b.Context(), requests[0])).GetOverallCode() == over
	})
	for b.Loop() {
		for _, s := range []*server{floor, gateway, tuned, gateway, floor, tuned} {
			s.turn(b, requests)
		}
	}
	f, t, g := floor.microseconds(b), tuned.microseconds(b), gateway.microseconds(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(f, "floor-µs")
	b.ReportMetric(t, "tuned-floor-µs")
	b.ReportMetric(g, "gateway-µs")
	b.ReportMetric(g/f, "gateway/floor")
	b.ReportMetric(g/t, "gateway/tuned-floor")
	b.ReportMetric(float64(gateway.dropped.Load())/float64(gateway.answered.Load()), "dropped")
}

type server struct {
	cmd               *exec.Cmd
	stdin             io.Closer
	client            rls.RateLimitServiceClient
	answered, dropped atomic.Int64
}

func spawn(b *testing.B, kind, natsURL string) *server {
	s := &server{cmd: exec.CommandContext(b.Context(), must(os.Executable()))}
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), serverVariable+"="+kind, natsVariable+"="+natsURL), os.Stderr
	s.stdin = must(s.cmd.StdinPipe())
	stdout := must(s.cmd.StdoutPipe())
	if err := s.cmd.Start(); err != nil {
		b.Fatal(err)
	}
	var addr string
	must(fmt.Fscanln(stdout, &addr))
	s.client = rls.NewRateLimitServiceClient(dial(b, addr))
	return s
}

func (s *server) turn(b *testing.B, requests []*rls.RateLimitRequest) {
	const callers, each = 64, 50
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range each {
				res, err := s.client.ShouldRateLimit(b.Context(), requests[(caller+i)%len(requests)])
				if err != nil {
					b.Error(err)
					return
				}
				s.answered.Add(1)
				if res.GetOverallCode() == over {
					s.dropped.Add(1)
				}
			}
		})
	}
	wg.Wait()
}

// microseconds ends the server, and returns its CPU for each answer.
func (s *server) microseconds(b *testing.B) float64 {
	_ = s.stdin.Close()
	if err := s.cmd.Wait(); err != nil {
		b.Fatal(err)
	}
	spent := s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()
	return float64(spent.Microseconds()) / float64(s.answered.Load())
}
