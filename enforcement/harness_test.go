package enforcement_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

const zone = "us/a"

var (
	quiet   = slog.New(slog.DiscardHandler)
	geocode = enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode"}
	block   = schema.Ratio{Caller: "*", Procedure: "*", Pattern: true, Drop: 1, Rule: "block"}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t testing.TB, cfg enforcement.Config) *enforcement.Limiter {
	t.Helper()
	cfg.Zone = zone
	if cfg.Logger == nil {
		cfg.Logger = quiet
	}
	l, err := enforcement.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// A plane is the other end of the wire: it adds up reports, and answers each
// that asks for ratios with those it was given for the service.
type plane struct {
	nc *nats.Conn

	mu      sync.Mutex
	answers map[string]*wire.Broadcast
	offered map[string]uint64 // by service
	final   bool
}

func startPlane(t testing.TB, url string) *plane {
	t.Helper()
	nc, err := bus.Connect(url, "plane", quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	p := &plane{nc: nc, answers: map[string]*wire.Broadcast{}, offered: map[string]uint64{}}
	malformed := func(subject string, err error) { t.Errorf("report on %s: %v", subject, err) }
	if _, err := nc.Subscribe(bus.CountsSubject(zone, bus.AllShards), bus.Counts.Handler(p.hear, malformed)); err != nil {
		t.Fatal(err)
	}
	if err := nc.Flush(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *plane) hear(r *wire.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.final = p.final || r.Final
	for _, s := range r.Services {
		for _, b := range s.Buckets {
			p.offered[s.Service] += b.Offered
		}
		if answer := p.answers[s.Service]; answer != nil && s.WantsRatios {
			_ = bus.Broadcasts.Publish(p.nc, answer) // The next report asks again.
		}
	}
}

func (p *plane) answer(service string, ttl time.Duration, ratios ...schema.Ratio) {
	p.answerWith(service, ttl, nil, ratios)
}

// answerRules gives a service rules, and no ratios.
func (p *plane) answerRules(service string, rules ...schema.Rule) {
	p.answerWith(service, time.Minute, &wire.Control{Rules: wire.SplitRules(rules)[0], Clients: 1}, nil)
}

func (p *plane) answerWith(service string, ttl time.Duration, control *wire.Control, ratios []schema.Ratio) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers[service] = &wire.Broadcast{Control: control, Ratios: schema.Ratios{
		Version: schema.RatiosVersion, Service: service, Zone: zone,
		TTLMillis: ttl.Milliseconds(), EarlyGapMillis: 25, Ratios: append([]schema.Ratio{}, ratios...),
	}}
}

func (p *plane) fallSilent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.answers)
}

func (p *plane) heard(service string) (offered uint64, final bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offered[service], p.final
}

// scrape returns the sum and number of a metric's series that have all the given label values.
func scrape(t testing.TB, l *enforcement.Limiter, name string, values ...string) (sum float64, series int) {
	t.Helper()
	reg := prometheus.NewPedanticRegistry()
	reg.MustRegister(l.Collector())
	families, err := reg.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() != name {
			continue
		}
		for _, m := range f.Metric {
			missing := map[string]bool{}
			for _, v := range values {
				missing[v] = true
			}
			for _, label := range m.Label {
				delete(missing, label.GetValue())
			}
			if len(missing) == 0 {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				series++
			}
		}
	}
	return sum, series
}

func metric(t testing.TB, l *enforcement.Limiter, name string, values ...string) float64 {
	t.Helper()
	sum, _ := scrape(t, l, name, values...)
	return sum
}

// A journal keeps log lines for a test to count.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) count(message string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), `msg="`+message)
}
