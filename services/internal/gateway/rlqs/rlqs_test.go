package rlqs

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	rlqspb "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

type (
	reports  = rlqspb.RateLimitQuotaUsageReports
	reported = rlqspb.RateLimitQuotaUsageReports_BucketQuotaUsage
	client   = rlqspb.RateLimitQuotaService_StreamRateLimitQuotasClient
)

// tally is a limiter that counts and drops nothing.
type tally struct{ atomic.Uint64 }

func (*tally) QuotaAttributes(string) map[string]bool { return nil }

func (*tally) Spelled(_, _, _ string) (string, bool)  { return "", false }
func (*tally) DropRatio(enforcement.Request) float64  { return 0 }
func (c *tally) Record(r enforcement.Request, _ bool) { c.Add(uint64(r.Cost)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs a Service over gRPC in memory. stop returns when Run has.
func serve(t *testing.T, limiter Limiter) (open func() client, stop func()) {
	names, err := descriptor.New(descriptor.Mapping{})
	must(t, err)
	service, err := New(limiter, names, prometheus.NewRegistry())
	must(t, err)
	server, listener := grpc.NewServer(), bufconn.Listen(1<<16)
	rlqspb.RegisterRateLimitQuotaServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() { service.Run(ctx); close(ended) }()
	stop = func() { cancel(); <-ended }

	conn, err := grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	must(t, err)
	t.Cleanup(func() { conn.Close(); server.Stop(); stop() })
	return func() client {
		envoy, err := rlqspb.NewRateLimitQuotaServiceClient(conn).StreamRateLimitQuotas(t.Context())
		must(t, err)
		return envoy
	}, stop
}

func geocode(allowed uint64) *reported {
	return &reported{
		BucketId:    &rlqspb.BucketId{Bucket: map[string]string{"caller": "eats", "procedure": "/a/../%67eocode"}},
		TimeElapsed: durationpb.New(reportEvery), NumRequestsAllowed: allowed,
	}
}

func inMaps(u *reported) *reports { return &reports{Domain: "maps", BucketQuotaUsages: []*reported{u}} }

// raw sends bytes that the generated code would not.
func raw(message string) proto.Message {
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown([]byte(message))
	return m
}

func outcome(envoy client) error {
	for {
		if _, err := envoy.Recv(); err != nil {
			return err
		}
	}
}

func TestBadStreamsGetAnError(t *testing.T) {
	wide := &rlqspb.BucketId{Bucket: map[string]string{}}
	for i := range maxEntries + 1 {
		wide.Bucket[fmt.Sprint(i)] = "x"
	}
	for want, messages := range map[string][]proto.Message{
		"without a report":  nil,
		"no domain":         {&reports{}},
		"change its domain": {inMaps(geocode(1)), &reports{Domain: "other"}},
		"no bucket id":      {inMaps(&reported{})},
		"30 entries":        {inMaps(&reported{BucketId: wide})},
		"negative":          {inMaps(&reported{BucketId: geocode(1).BucketId, TimeElapsed: durationpb.New(-time.Second)})},
		"counts more than":  {inMaps(geocode(math.MaxUint64))},
		"unexpected EOF":    {raw("\x12\x02\x0a\x7f")},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				open, _ := serve(t, new(tally))
				envoy := open()
				for _, m := range messages {
					must(t, envoy.SendMsg(m))
				}
				must(t, envoy.CloseSend())
				if err := outcome(envoy); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want InvalidArgument", err)
				}
			})
		})
	}
}

func TestWhatEnvoyReallySendsIsAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counted tally
		open, _ := serve(t, &counted)
		envoy := open()
		first := geocode(1)
		first.TimeElapsed = nil
		valid, err := proto.Marshal(inMaps(geocode(20)))
		must(t, err)
		for _, m := range []proto.Message{
			inMaps(first),
			&reports{Domain: "maps"},
			raw(strings.Replace(string(valid), "eats", "e\xffts", 1)),
			&reports{BucketQuotaUsages: []*reported{geocode(300)}},
		} {
			time.Sleep(reportEvery)
			must(t, envoy.SendMsg(m))
		}
		must(t, envoy.CloseSend())
		if err := outcome(envoy); err != io.EOF { //nolint:errorlint // a clean end is exactly EOF
			t.Error(err)
		}
		time.Sleep(2 * reportEvery)
		if got := counted.Load(); got != 321 {
			t.Errorf("counted %d, want 321, the last 300 after the stream had ended", got)
		}
	})
}

func TestStreamsAreBoundedAndSilentOnesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open, _ := serve(t, new(tally))
		first := open()
		time.Sleep(silentAfter - time.Second)
		for range maxStreams - 1 {
			open()
		}
		synctest.Wait()
		if err := outcome(open()); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("one stream too many: %v", err)
		}
		if err := outcome(first); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("a silent stream: %v", err)
		}
		time.Sleep(reviewEvery)
		envoy := open()
		must(t, envoy.Send(inMaps(geocode(1))))
		_, err := envoy.Recv()
		must(t, err)
	})
}

func TestStoppingEndsStreamsAndLosesNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counted tally
		open, stop := serve(t, &counted)
		envoy := open()
		must(t, envoy.Send(inMaps(geocode(500))))
		time.Sleep(time.Second)
		stop()
		if err := outcome(envoy); status.Code(err) != codes.Unavailable || counted.Load() != 500 {
			t.Errorf("%v with %d counted, want Unavailable with 500", err, counted.Load())
		}
	})
}

func TestGrantsFollowARealLimiter(t *testing.T) {
	quiet, server := slog.New(slog.DiscardHandler), natstest.Start(t)
	limiter, err := enforcement.New(enforcement.Config{NATS: server.URL(), Zone: "us/a", Logger: quiet})
	must(t, err)
	defer limiter.Close()
	nc, err := bus.Connect(server.URL(), "controller", quiet)
	must(t, err)
	defer nc.Close()
	open, _ := serve(t, limiter)
	envoy := open()
	must(t, envoy.Send(inMaps(geocode(2000))))
	var told atomic.Pointer[action]
	go func() {
		for res, err := envoy.Recv(); err == nil; res, err = envoy.Recv() {
			told.Store(res.GetBucketAction()[0])
		}
	}()
	await := func(what, want string, ratios ...schema.Ratio) {
		polltest.Until(t, what, func() bool {
			if len(ratios) > 0 {
				must(t, bus.Ratios.Publish(nc, &schema.Ratios{Version: schema.RatiosVersion, Service: "maps", Zone: "us/a", TTLMillis: 500, Ratios: ratios}))
			}
			return told.Load() != nil && describe(told.Load()) == want
		})
	}
	enforced := schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 0.75}
	await("a share", "100/s up to 102 for 6s", enforced)
	await("a shadow rule to drop nothing", "ALLOW_ALL for 1m0s", schema.Ratio{Caller: "eats", Procedure: "/geocode", ShadowDrop: 1})
	await("the share again", "100/s up to 102 for 6s", enforced)
	await("failing open without a controller", "ALLOW_ALL for 1m0s")
}
