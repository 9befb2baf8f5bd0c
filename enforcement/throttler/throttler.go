// Package throttler bounds the concurrent requests of one instance when its
// latency shows a standing queue. It guards what a rate limit cannot: an
// instance that has turned slow. It needs no rules, no NATS and no settings,
// and sets no bound while the instance is healthy.
package throttler

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A Throttler guards one instance. It is safe for concurrent use, and runs no
// goroutine, so there is nothing to close.
type Throttler struct {
	_    [0]func() // not comparable, so that any field may be added later
	born time.Time

	mu   sync.Mutex
	gate gate
}

// New returns a Throttler that has yet to learn what latency is usual.
func New() *Throttler { return &Throttler{born: time.Now()} }

// Admit reports at once whether to serve a request. If so, call done when it is
// answered, or when a stream sends its first part. Other calls do nothing.
// A request whose ctx has ended by then counts as work lost.
func (t *Throttler) Admit(ctx context.Context, procedure string) (done func(), ok bool) {
	kind := kindOf(procedure)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.gate.enter(time.Since(t.born), kind)
	if r == nil {
		return func() {}, false
	}
	// Once keeps the later messages of a stream off the lock.
	var once sync.Once
	leave := func() {
		abandoned := ctx.Err() != nil
		t.mu.Lock()
		defer t.mu.Unlock()
		t.gate.leave(time.Since(t.born), r, abandoned)
	}
	return func() { once.Do(leave) }, true
}

// Collector exports grl_throttled_total, grl_throttler_bound and
// grl_throttler_in_flight.
func (t *Throttler) Collector() prometheus.Collector { return collector{t} }

var (
	refusedDesc  = prometheus.NewDesc("grl_throttled_total", "Requests refused by the local throttler.", nil, nil)
	boundDesc    = prometheus.NewDesc("grl_throttler_bound", "Concurrent requests that the local throttler allows; +Inf while it sees no queue.", nil, nil)
	inFlightDesc = prometheus.NewDesc("grl_throttler_in_flight", "Requests that count against the local throttler's bound.", nil, nil)
)

type collector struct{ *Throttler }

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	c.gate.advance(time.Since(c.born))
	refused, bound, inFlight := c.gate.refused, c.gate.bound(), c.gate.holders.Len()
	c.mu.Unlock()
	out <- prometheus.MustNewConstMetric(refusedDesc, prometheus.CounterValue, float64(refused))
	out <- prometheus.MustNewConstMetric(boundDesc, prometheus.GaugeValue, bound)
	out <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(inFlight))
}
