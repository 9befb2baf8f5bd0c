// Package pointtest gives the tests of the middleware and the proxy real
// limiters, keys and certificates. It is not offered to other programs.
package pointtest

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// A Limiter has a NATS server of its own, and rules for the service maps.
type Limiter struct {
	*enforcement.Limiter
	t       *testing.T
	metrics *prometheus.Registry
	before  map[string]float64
}

// NewLimiter returns a Limiter once it drops the caller greedy, by the rule "no-greed".
func NewLimiter(t *testing.T) *Limiter {
	t.Helper()
	ratios := []schema.Ratio{{Caller: "greedy", Procedure: "*", Pattern: true, Drop: 1, Rule: "no-greed"}}
	return start(t, ratios, nil, func(l *Limiter) bool {
		return !l.Decide(enforcement.Request{Service: "maps", Caller: "greedy"}).Allowed
	})
}

// WithQuotas returns a Limiter once it has the rules, which are the items of a YAML
// list. No controller answers it, so it holds quotas by its own count.
func WithQuotas(t *testing.T, rules ...string) *Limiter {
	t.Helper()
	sets := Must(schema.ParseRules("rules.yaml", []byte("{service: maps, rules: ["+strings.Join(rules, ",")+"]}")))
	return start(t, []schema.Ratio{}, &wire.Control{Rules: wire.SplitRules(sets[0].Rules)[0], Clients: 1}, func(l *Limiter) bool {
		l.Follow("maps", 0)
		return l.QuotaAttributes("maps") != nil
	})
}

func start(t *testing.T, ratios []schema.Ratio, control *wire.Control, ready func(*Limiter) bool) *Limiter {
	t.Helper()
	url := natstest.Start(t).URL()
	l := &Limiter{t: t, metrics: prometheus.NewRegistry(), before: map[string]float64{}}
	// With Services, New would wait for ratios that are only sent below.
	l.Limiter = Must(enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = l.Close() })
	l.metrics.MustRegister(l.Collector())

	nc := Must(nats.Connect(url))
	defer nc.Close()
	broadcast := &wire.Broadcast{
		Ratios:  schema.Ratios{Version: schema.RatiosVersion, Service: "maps", Zone: "us/a", TTLMillis: 30_000, Ratios: ratios},
		Control: control,
	}
	polltest.Until(t, "the limiter to get its ratios", func() bool {
		if err := bus.Broadcasts.Publish(nc, broadcast); err != nil {
			t.Fatal(err)
		}
		return ready(l)
	})
	l.news()
	return l
}

// WantCounted checks what was counted since the last check, in lines such as
// "eats /geocode 2".
func (l *Limiter) WantCounted(want ...string) {
	l.t.Helper()
	if got := l.news(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		l.t.Errorf("counted %q, want %q", got, want)
	}
}

func (l *Limiter) news() (lines []string) {
	now := map[string]float64{}
	for _, family := range Must(l.metrics.Gather()) {
		if family.GetName() != "grl_requests_total" {
			continue
		}
		for _, series := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			now[labels["caller"]+" "+labels["procedure"]] += series.GetCounter().GetValue()
		}
	}
	for bucket, total := range now {
		if n := total - l.before[bucket]; n > 0 {
			lines = append(lines, fmt.Sprint(bucket, " ", n))
		}
	}
	l.before = now
	slices.Sort(lines)
	return lines
}

var reset = regexp.MustCompile(`;t=\d+`)

// Balances joins the lines of a RateLimit header, without the times that they give.
func Balances(lines []string) string { return reset.ReplaceAllString(strings.Join(lines, ", "), "") }

// KeyFile returns a file with a new pass key.
func KeyFile(t *testing.T) string { return save(t, []byte(rand.Text()+rand.Text()+"\n")) }

func save(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// Must is for set-up that cannot fail unless the machine is broken.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
