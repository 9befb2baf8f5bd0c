package proxy

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A grpcRig is a client, a proxy, and a server of health checks and echoes.
type grpcRig struct {
	*rig
	healthpb.HealthClient
	conn   *grpc.ClientConn
	server *grpc.Server
	health *health.Server
	ctx    context.Context
}

func startGRPC(t *testing.T, cfg Config) grpcRig {
	g := grpcRig{server: grpc.NewServer(grpc.UnknownServiceHandler(echoStream)), health: health.NewServer()}
	healthpb.RegisterHealthServer(g.server, g.health)
	ln := listen(t)
	go func() { _ = g.server.Serve(ln) }()
	t.Cleanup(g.server.Stop)

	cfg.Upstream = ln.Addr().String()
	g.rig = start(t, cfg)
	g.conn = must(grpc.NewClient(g.addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = g.conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	g.HealthClient, g.ctx = healthpb.NewHealthClient(g.conn), ctx
	return g
}

func echoStream(_ any, stream grpc.ServerStream) error {
	stream.SetTrailer(metadata.MD{"echo-bin": metadata.ValueFromIncomingContext(stream.Context(), "note-bin")})
	for {
		var m wrapperspb.StringValue
		if err := stream.RecvMsg(&m); errors.Is(err, io.EOF) {
			return status.Error(codes.Aborted, "all done, 100% é")
		} else if err != nil {
			return err
		}
		if err := stream.SendMsg(&m); err != nil {
			return err
		}
	}
}

func (g grpcRig) openEcho(ctx context.Context) grpc.ClientStream {
	return must(g.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Echo/Chat"))
}

func wantEcho(t *testing.T, stream grpc.ClientStream, text string) {
	t.Helper()
	var got wrapperspb.StringValue
	if err := errors.Join(stream.SendMsg(wrapperspb.String(text)), stream.RecvMsg(&got)); err != nil || got.GetValue() != text {
		t.Fatalf("echoed %.20q, %v", got.GetValue(), err)
	}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestGRPCUnaryAndTrailersOnly(t *testing.T) {
	g := startGRPC(t, Config{})
	if res, err := g.Check(g.ctx, &healthpb.HealthCheckRequest{}); res.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("got %v, %v", res, err)
	}
	// Many times, because a stray flush would race with the end of the response.
	for range 200 {
		_, err := g.Check(g.ctx, &healthpb.HealthCheckRequest{Service: "absent"})
		wantCode(t, err, codes.NotFound)
	}
	if asked, _ := g.seen(); asked[0].Procedure != "/grpc.health.v1.Health/Check" {
		t.Errorf("counted as %+v", asked[0])
	}
}

func TestGRPCServerStreamEndsUnavailableWithItsUpstream(t *testing.T) {
	g := startGRPC(t, Config{ResponseTimeout: time.Nanosecond})
	watch := must(g.Watch(g.ctx, &healthpb.HealthCheckRequest{}))
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		g.health.SetServingStatus("", want)
		if res, err := watch.Recv(); res.GetStatus() != want {
			t.Fatalf("got %v, %v, want %v", res, err, want)
		}
	}
	g.server.Stop()
	_, err := watch.Recv()
	wantCode(t, err, codes.Unavailable)
	_, err = g.Check(g.ctx, &healthpb.HealthCheckRequest{})
	wantCode(t, err, codes.Unavailable)
	g.wantFailures(t, map[reason]float64{cutShort: 1, unreachable: 1})
}

func TestGRPCBidirectionalStreamCountsOnce(t *testing.T) {
	g := startGRPC(t, Config{})
	stream := g.openEcho(metadata.AppendToOutgoingContext(g.ctx, "note-bin", "\x00\xff"))
	for _, text := range []string{"one", strings.Repeat("two", 1<<20), ""} {
		wantEcho(t, stream, text)
	}
	_ = stream.CloseSend()
	end := status.Convert(stream.RecvMsg(new(wrapperspb.StringValue)))
	if end.Code() != codes.Aborted || end.Message() != "all done, 100% é" || strings.Join(stream.Trailer()["echo-bin"], "") != "\x00\xff" {
		t.Errorf("ended with %v and %v", end, stream.Trailer())
	}
	if asked, _ := g.seen(); len(asked) != 1 {
		t.Errorf("counted as %+v", asked)
	}
}

func TestGRPCDropLeavesOtherStreamsAlone(t *testing.T) {
	g := startGRPC(t, Config{})
	open := g.openEcho(g.ctx)
	wantEcho(t, open, "before")

	greedy := metadata.AppendToOutgoingContext(g.ctx, "rpc-caller", "greedy")
	wantRefusal := func(err error, header, trailer metadata.MD) {
		t.Helper()
		wantCode(t, err, codes.ResourceExhausted)
		for key, want := range map[string]string{"grl-rule": "no-greed", "retry-after": "1", "grpc-retry-pushback-ms": "1000"} {
			if strings.Join(trailer[key], "") != want {
				t.Fatalf("trailers %v, want %s: %s", trailer, key, want)
			}
		}
		// gRPC retries only a call that got no headers.
		if len(header) != 0 || status.Convert(err).Message() != "rate limited by rule no-greed" {
			t.Fatalf("got %v after headers %v", err, header)
		}
	}
	for range 200 {
		var header, trailer metadata.MD
		_, err := g.Check(greedy, &healthpb.HealthCheckRequest{}, grpc.Header(&header), grpc.Trailer(&trailer))
		wantRefusal(err, header, trailer)
	}
	refused := g.openEcho(greedy)
	err := refused.RecvMsg(new(wrapperspb.StringValue))
	wantRefusal(err, must(refused.Header()), refused.Trailer())
	wantEcho(t, open, "after")
}
