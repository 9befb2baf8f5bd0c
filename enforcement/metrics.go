package enforcement

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/internal/quota"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// Buckets get series of their own as they come, up to openSeries. The rest of
// the room is for busy ones, so that one-off names cannot take it all. Others
// are counted under caller and procedure "*", and in the end service "*".
const (
	openSeries = 500
	busySeries = 1000
	maxSeries  = 1500
	busyCount  = 5
	seriesIdle = 15 * time.Minute
)

var (
	requestsDesc = prometheus.NewDesc("grl_requests_total",
		"Requests decided. The three outcomes add up to offered.", []string{"service", "caller", "procedure", "outcome"}, nil)
	failingOpenDesc = prometheus.NewDesc("grl_failing_open",
		"1 while some service has no live ratios, so that all of its requests are admitted.", nil, nil)
	untrackedDesc = prometheus.NewDesc("grl_untracked_requests_total",
		"Requests admitted uncounted, because the limiter had no room for their service.", nil, nil)
	ignoredPassesDesc = prometheus.NewDesc("grl_ignored_passes_total",
		"Passes that this process did not honour, so that their requests were counted again.", nil, nil)
)

type metrics struct {
	meter                 *core.Meter
	quotas                *quota.Client
	sent, lost, malformed prometheus.Counter

	mu     sync.Mutex
	series map[schema.Bucket]*series
}

type series struct {
	counts wire.Counts
	// scraped is what the last scrape saw, and changed when that last differed.
	scraped uint64
	changed time.Time
}

func newMetrics() *metrics {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		sent:      counter("grl_reports_sent_total", "Reports published to NATS, regular and early."),
		lost:      counter("grl_reports_lost_total", "Reports that NATS was down or too slow to take."),
		malformed: counter("grl_malformed_ratios_total", "Ratio messages that could not be read and were skipped."),
		series:    map[schema.Bucket]*series{},
	}
}

func (m *metrics) count(b schema.Bucket, counts wire.Counts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	room := openSeries
	if counts.Offered >= busyCount {
		room = busySeries
	}
	if m.series[b] == nil && len(m.series) >= room {
		b.Caller, b.Procedure = "*", "*"
	}
	if m.series[b] == nil && len(m.series) >= maxSeries {
		b.Service = "*"
	}
	s := m.series[b]
	if s == nil {
		s = new(series)
		m.series[b] = s
	}
	s.counts = s.counts.Plus(counts)
}

func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	ch <- requestsDesc
	ch <- failingOpenDesc
	ch <- untrackedDesc
	ch <- ignoredPassesDesc
	ch <- m.sent.Desc()
	ch <- m.lost.Desc()
	ch <- m.malformed.Desc()
	m.quotas.Describe(ch)
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	m.meter.Flush()
	for b, c := range m.snapshot(time.Now()) {
		emit := func(outcome string, n uint64) {
			ch <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(n), b.Service, b.Caller, b.Procedure, outcome)
		}
		emit("admitted", c.Admitted()-c.ShadowDropped)
		emit("dropped", c.Dropped)
		emit("shadow_dropped", c.ShadowDropped)
	}
	open := 0.0
	if m.meter.FailingOpen() {
		open = 1
	}
	ch <- prometheus.MustNewConstMetric(failingOpenDesc, prometheus.GaugeValue, open)
	ch <- prometheus.MustNewConstMetric(untrackedDesc, prometheus.CounterValue, float64(m.meter.Untracked()))
	ch <- prometheus.MustNewConstMetric(ignoredPassesDesc, prometheus.CounterValue, float64(pass.Ignored()))
	ch <- m.sent
	ch <- m.lost
	ch <- m.malformed
	m.quotas.Collect(ch)
}

// snapshot copies the series, so that a slow scrape holds no lock, and drops
// those that scrapes have long seen unchanged.
func (m *metrics) snapshot(now time.Time) map[schema.Bucket]wire.Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := make(map[schema.Bucket]wire.Counts, len(m.series))
	for b, s := range m.series {
		if s.scraped != s.counts.Offered {
			s.scraped, s.changed = s.counts.Offered, now
		}
		counts[b] = s.counts
	}
	maps.DeleteFunc(m.series, func(_ schema.Bucket, s *series) bool { return now.Sub(s.changed) > seriesIdle })
	return counts
}
