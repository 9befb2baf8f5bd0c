package throttlegrpc_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/grl/grl/enforcement/throttler"
	"github.com/grl/grl/enforcement/throttler/throttlegrpc"
)

// server never answers a check of the service "stuck", and never ends a watch.
type server struct {
	health.UnimplementedHealthServer
}

func (server) Check(ctx context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if r.GetService() == "stuck" {
		<-ctx.Done()
	}
	return &health.HealthCheckResponse{}, nil
}

func (server) Watch(_ *health.HealthCheckRequest, s health.Health_WatchServer) error {
	err := s.Send(&health.HealthCheckResponse{})
	<-s.Context().Done()
	return err
}

func connect(t *testing.T) health.HealthClient {
	guard, ln := throttler.New(), bufconn.Listen(1<<16)
	s := grpc.NewServer(
		grpc.UnaryInterceptor(throttlegrpc.UnaryServerInterceptor(guard)),
		grpc.StreamInterceptor(throttlegrpc.StreamServerInterceptor(guard)))
	health.RegisterHealthServer(s, server{})
	go func() { _ = s.Serve(ln) }()
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return ln.DialContext(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = conn.Close()
		s.Stop()
	})
	return health.NewHealthClient(conn)
}

func TestOpenStreamsAreNoQueueAndStuckCallsAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := connect(t)
		watch := func() error {
			stream, err := client.Watch(t.Context(), &health.HealthCheckRequest{})
			if err == nil {
				_, err = stream.Recv()
			}
			return err
		}
		for range 100 {
			_, err := client.Check(t.Context(), &health.HealthCheckRequest{})
			if watchErr := watch(); err != nil || watchErr != nil {
				t.Fatalf("a healthy server: check %v, watch %v", err, watchErr)
			}
			time.Sleep(50 * time.Millisecond)
		}

		for range 60 {
			go func() { _, _ = client.Check(t.Context(), &health.HealthCheckRequest{Service: "stuck"}) }()
			time.Sleep(50 * time.Millisecond)
		}
		var trailer metadata.MD
		_, err := client.Check(t.Context(), &health.HealthCheckRequest{}, grpc.Trailer(&trailer))
		if status.Code(err) != codes.Unavailable || len(trailer.Get("grl-throttled")) != 1 {
			t.Errorf("check: %v with %v, want UNAVAILABLE with grl-throttled", err, trailer)
		}
		if err := watch(); status.Code(err) != codes.Unavailable {
			t.Errorf("watch: %v, want UNAVAILABLE", err)
		}
	})
}
