package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

const (
	ok   = rls.RateLimitResponse_OK
	over = rls.RateLimitResponse_OVER_LIMIT
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is a gateway with a real limiter, and a client of each kind.
type rig struct {
	t        *testing.T
	conn     *grpc.ClientConn
	web      *httptest.Server
	registry *prometheus.Registry
	stop     func() error
}

// start runs a gateway in which the caller greedy and the procedure /secret of
// the service maps are blocked. So is all of the service closed, and no other
// service has a rule. Nothing answers for the service silent.
func start(t *testing.T, cfg Config) *rig {
	url := natstest.Start(t).URL()
	repeatRatios(t, url,
		schema.Ratio{Caller: "greedy", Procedure: "*", Pattern: true, Drop: 1, Rule: "no greed"},
		schema.Ratio{Caller: "*", Procedure: "/secret", Pattern: true, Drop: 1, Rule: "no-secrets"})
	limiter := newLimiter(url)
	t.Cleanup(func() { _ = limiter.Close() })
	polltest.Until(t, "ratios", func() bool {
		return !limiter.DecideParts("maps", []enforcement.Part{{Caller: "greedy", Peek: true}})[0].Allowed
	})

	r := &rig{t: t, registry: prometheus.NewRegistry()}
	r.registry.MustRegister(limiter.Collector())
	ln, mux := must(net.Listen("tcp", "127.0.0.1:0")), http.NewServeMux()
	g := must(New(cfg, ln, mux, limiter, quiet, r.registry))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- g.Run(ctx) }()
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = r.stop() })
	r.conn, r.web = dial(t, ln.Addr().String()), httptest.NewServer(mux)
	t.Cleanup(r.web.Close)
	return r
}

func newLimiter(url string) *enforcement.Limiter {
	return must(enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Services: []string{"maps"}, Logger: quiet}))
}

func dial(tb testing.TB, addr string) *grpc.ClientConn {
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	tb.Cleanup(func() { _ = conn.Close() })
	return conn
}

// repeatRatios plays a controller until the test ends.
func repeatRatios(tb testing.TB, url string, ratios ...schema.Ratio) {
	nc := must(bus.Connect(url, "controller", quiet))
	tb.Cleanup(nc.Close)
	publish := func(report *wire.Report) {
		for _, s := range report.GetServices() {
			m := &wire.Broadcast{Ratios: schema.Ratios{
				Version: schema.RatiosVersion, Service: s.GetService(), Zone: "us/a", Ratios: []schema.Ratio{},
				TTLMillis: time.Minute.Milliseconds(), EarlyGapMillis: 25,
			}}
			switch m.Service {
			case "silent":
				continue
			case "maps":
				m.Ratios.Ratios = append(m.Ratios.Ratios, ratios...)
			case "closed":
				m.Control = &wire.Control{Rules: wire.SplitRules([]schema.Rule{{Name: "shut"}})[0]}
			}
			_ = bus.Broadcasts.Publish(nc, m) // the next report brings another
		}
	}
	malformed := func(_ string, err error) { tb.Error(err) }
	must(nc.Subscribe(bus.CountsSubject("us/a", bus.AllShards), bus.Counts.Handler(publish, malformed)))
	if err := nc.Flush(); err != nil {
		tb.Fatal(err)
	}
}

// request has a descriptor for each text, such as "caller=eats plan=free".
func request(descriptors ...string) *rls.RateLimitRequest {
	req := &rls.RateLimitRequest{Domain: "maps"}
	for _, text := range descriptors {
		d := new(common.RateLimitDescriptor)
		for entry := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(entry, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	return req
}

func (r *rig) try(req *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return rls.NewRateLimitServiceClient(r.conn).ShouldRateLimit(r.t.Context(), req)
}

func (r *rig) ask(req *rls.RateLimitRequest) *rls.RateLimitResponse {
	r.t.Helper()
	res, err := r.try(req)
	if err != nil {
		r.t.Fatal(err)
	}
	return res
}

// expectSum checks the sum of a counter's series that have all these label values.
func (r *rig) expectSum(want float64, metric string, values ...string) {
	r.t.Helper()
	sum := 0.0
	for _, family := range must(r.registry.Gather()) {
		for _, m := range family.GetMetric() {
			missing := len(values)
			for _, label := range m.GetLabel() {
				for _, value := range values {
					if label.GetValue() == value {
						missing--
					}
				}
			}
			if family.GetName() == metric && missing <= 0 {
				sum += m.GetCounter().GetValue()
			}
		}
	}
	if sum != want {
		r.t.Errorf("%s%q = %v, want %v", metric, values, sum, want)
	}
}
