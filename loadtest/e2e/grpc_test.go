//go:build e2e

package e2e

import (
	"crypto/rand"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlgrpc"
)

// A third of the calls pass the calling side and then a server, so the limit
// holds only if they are counted and drawn for once.
func TestGRPCInterceptorsHoldALimitAndFailOpen(t *testing.T) {
	statistical(t)
	t.Parallel()
	const window = 18 // seconds, at which the tolerance is 3.7 standard deviations
	f, standalone := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(lightLimit)))
	g := &grpcFleet{fleet: f, key: filepath.Join(t.TempDir(), "key")}
	writeFile(t, g.key, rand.Text()+rand.Text())
	a, b := g.server(), g.server()
	unary, _, err := grlgrpc.ClientInterceptors(g.limiter(), grlgrpc.ClientConfig{Service: "maps", Caller: "eats", PassKeyFile: g.key})
	must(t, err)
	clients := []healthpb.HealthClient{g.dial(a), g.dial(b), g.dial(a, grpc.WithUnaryInterceptor(unary))}

	waitLimitersFailingOpen(t, g.limiters, false)
	seconds := g.call(clients, 3*lightLimit, warmUp+window)
	admitted := 0.0
	for _, n := range seconds[warmUp:] {
		admitted += float64(n) / window
	}
	t.Logf("offered %d/s, admitted %.1f/s against %d (%+.1f%%)", 3*lightLimit, admitted, lightLimit, 100*(admitted/lightLimit-1))
	if !about(admitted, lightLimit) {
		t.Errorf("not within %.0f%% of the limit; admitted each second: %v", 100*tolerance, seconds)
	}

	standalone.kill()
	// Ratios live for 5 s, and no call may fail meanwhile.
	const expired = 6
	seconds = g.call(clients, 3*lightLimit, expired+1)
	if seconds[expired] != 3*lightLimit {
		t.Errorf("calls are dropped %d s after the control plane was killed; admitted each second: %v", expired, seconds)
	}
	waitLimitersFailingOpen(t, g.limiters, true)
}

// A grpcFleet is servers and clients in this process, each with its own limiter.
type grpcFleet struct {
	*fleet
	key      string
	limiters []*enforcement.Limiter
}

func (g *grpcFleet) limiter() *enforcement.Limiter {
	l, err := g.newLimiter("us/a", "maps")
	must(g.t, err)
	g.t.Cleanup(func() { _ = l.Close() })
	g.limiters = append(g.limiters, l)
	return l
}

func (g *grpcFleet) server() (addr string) {
	unary, stream, err := grlgrpc.ServerInterceptors(g.limiter(), grlgrpc.ServerConfig{Service: "maps", PassKeyFile: g.key})
	must(g.t, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(unary), grpc.StreamInterceptor(stream))
	healthpb.RegisterHealthServer(server, health.NewServer())
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(g.t, err)
	go func() { _ = server.Serve(ln) }()
	g.t.Cleanup(server.Stop)
	return ln.Addr().String()
}

func (g *grpcFleet) dial(addr string, options ...grpc.DialOption) healthpb.HealthClient {
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() })
	conn.Connect()
	return healthpb.NewHealthClient(conn)
}

// call shares a steady rate between the clients, and returns how many of each
// second's calls were served. The rest must have been dropped by the rule.
func (g *grpcFleet) call(clients []healthpb.HealthClient, rate, seconds int) []int64 {
	ctx := metadata.AppendToOutgoingContext(g.t.Context(), "rpc-caller", "eats")
	served := make([]int64, seconds)
	var calls sync.WaitGroup
	var failure sync.Once
	began := time.Now()
	for i := range rate * seconds {
		time.Sleep(time.Duration(i)*time.Second/time.Duration(rate) - time.Since(began))
		calls.Go(func() {
			_, err := clients[i%len(clients)].Check(ctx, &healthpb.HealthCheckRequest{})
			if err == nil {
				atomic.AddInt64(&served[i/rate], 1)
			} else if s := status.Convert(err); s.Code() != codes.ResourceExhausted || s.Message() != "rate limited by rule capacity" {
				failure.Do(func() { g.t.Errorf(noExcuse+"a call failed: %v", err) })
			}
		})
	}
	calls.Wait()
	return served
}
