package grlgrpc_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement/grlgrpc"
	"github.com/grl/grl/enforcement/pointtest"
	"github.com/grl/grl/schema"
)

// wantBalances makes a unary call and opens a stream. Each outcome is a code, the
// balance in the headers and that in the trailers.
func wantBalances(t *testing.T, client healthpb.HealthClient, unary, streamed string, pairs ...string) (trailers metadata.MD) {
	t.Helper()
	ctx := metadata.AppendToOutgoingContext(t.Context(), pairs...)
	var headers metadata.MD
	judge := func(want string, err error) {
		t.Helper()
		if got := fmt.Sprintf("%v [%s] [%s]", status.Code(err), pointtest.Balances(headers["ratelimit"]), pointtest.Balances(trailers["ratelimit"])); got != want {
			t.Errorf("with %q: got %s, want %s", pairs, got, want)
		}
	}
	_, err := client.Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Header(&headers), grpc.Trailer(&trailers))
	judge(unary, err)
	headers, trailers = nil, nil
	stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{}, grpc.Trailer(&trailers))
	if err == nil {
		headers = pointtest.Must(stream.Header())
		_, err = stream.Recv()
	}
	judge(streamed, err)
	return trailers
}

// around runs f in each call, behind the interceptors given before it.
func around(f func(context.Context) error) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := f(ctx); err != nil {
				return nil, err
			}
			return next(ctx, r)
		}),
		grpc.ChainStreamInterceptor(func(s any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := f(stream.Context()); err != nil {
				return err
			}
			return next(s, stream)
		}),
	}
}

func TestBothSidesHoldAQuotaAndGiveTheTruePushback(t *testing.T) {
	const (
		rule = `{name: free, match: {method: POST, host: 127.0.0.1, path: "/grpc.health.*"}, per: [header.x-api-key], quota: 2/year}`
		gone = `ResourceExhausted [] ["free";r=0]`
	)
	limited := func() string {
		return serve(t, service{}, serverSide(t, pointtest.WithQuotas(t, rule), grlgrpc.ServerConfig{})...)
	}
	calling := func() []grpc.DialOption {
		return callingSide(t, pointtest.WithQuotas(t, rule), grlgrpc.ClientConfig{Caller: "eats"})
	}
	for _, client := range []healthpb.HealthClient{dial(t, limited()), dial(t, serve(t, service{}), calling()...), dial(t, limited(), calling()...)} {
		wantBalances(t, client, "OK [] []", "OK [] []")
		wantBalances(t, client, `OK ["free";r=1] []`, `OK ["free";r=0] []`, "x-api-key", "k")
		trailers := wantBalances(t, client, gone, gone, "x-api-key", "j", "x-api-key", "k")
		_, end := schema.Year.Around(time.Now())
		wait := time.Duration(pointtest.Must(strconv.Atoi(trailers["grpc-retry-pushback-ms"][0]))) * time.Millisecond
		if extra := wait - time.Until(end); extra < 0 || extra > time.Minute {
			t.Errorf("refused with %v", trailers)
		}
	}
}

func TestAFailedCallSendsNoHeadersSoThatItCanBeRetried(t *testing.T) {
	l := pointtest.WithQuotas(t, `{name: each, per: [address], quota: 9/year}`)
	limit := serverSide(t, l, grlgrpc.ServerConfig{TrustedProxies: []string{"127.0.0.1"}})
	client := dial(t, serve(t, service{}, append(limit, around(func(context.Context) error { return status.Error(codes.Unavailable, "") })...)...))
	for _, address := range []string{"192.0.2.1", "192.0.2.2"} {
		wantBalances(t, client, `Unavailable [] ["each";r=8]`, `Unavailable [] ["each";r=7]`, "x-forwarded-for", address)
	}
}

func TestAHandlerChargesACallThatAPassLetIn(t *testing.T) {
	const token = "Bearer s3cret"
	l, key := pointtest.WithQuotas(t, `{name: tokens, per: [caller], quota: 100/year}`), pointtest.KeyFile(t)
	limit := serverSide(t, l, grlgrpc.ServerConfig{CallerHeader: "authorization", PassKeyFile: key})
	addr := serve(t, service{}, append(limit, around(func(ctx context.Context) error { grlgrpc.Charge(ctx, 60); return nil })...)...)
	client := dial(t, addr, callingSide(t, l, grlgrpc.ClientConfig{Caller: token, CallerHeader: "authorization", PassKeyFile: key})...)
	wantBalances(t, client, `OK ["tokens";r=99] []`, `OK ["tokens";r=38] []`)
	l.WantCounted(schema.Digest(token)+check+"1", schema.Digest(token)+watch+"1")
	const gone = `ResourceExhausted [] ["tokens";r=0]`
	wantBalances(t, dial(t, addr), gone, gone, "authorization", token)
}
