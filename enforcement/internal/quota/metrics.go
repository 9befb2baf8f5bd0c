package quota

import "github.com/prometheus/client_golang/prometheus"

var (
	requestsDesc = prometheus.NewDesc("grl_quota_requests_total",
		"Requests that a quota admitted, dropped or would have dropped.", []string{"service", "rule", "outcome"}, nil)
	callsDesc = prometheus.NewDesc("grl_quota_calls_total", "Calls to a controller about quotas.", nil, nil)
	keysDesc  = prometheus.NewDesc("grl_quota_keys", "Counters that this process remembers.", nil, nil)

	offlineDesc = prometheus.NewDesc("grl_quota_offline",
		"1 while calls about quotas go unanswered, so that this process holds each on its own count.", nil, nil)
	ownCountDesc = prometheus.NewDesc("grl_quota_own_count_total",
		"Decisions on this process's own count, because NATS did not answer in time or had no room for the key.", nil, nil)
	forgottenDesc = prometheus.NewDesc("grl_quota_forgotten_keys_total",
		"Counts that only this process had, and that it forgot to make room for others.", nil, nil)
)

// Forgotten returns how many counts were forgotten that only this process had.
func (c *Client) Forgotten() uint64 { return c.leases.forgotten.Load() }

// Describe implements prometheus.Collector.
func (c *Client) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{requestsDesc, callsDesc, keysDesc, offlineDesc, ownCountDesc, forgottenDesc} {
		ch <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *Client) Collect(ch chan<- prometheus.Metric) {
	counter := func(desc *prometheus.Desc, n uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	requests := func(service, rule string, n *counts) {
		counter(requestsDesc, n.admitted.Load(), service, rule, "admitted")
		counter(requestsDesc, n.dropped.Load(), service, rule, "dropped")
		counter(requestsDesc, n.shadowDropped.Load(), service, rule, "shadow_dropped")
	}
	for name, s := range *c.services.Load() {
		ownLimits := s.ownLimits.admitted.Load()+s.ownLimits.dropped.Load() > 0
		for _, q := range s.quotas {
			requests(name, q.Name, q.counts)
			ownLimits = ownLimits && q.Name != ownLimitRule
		}
		if ownLimits {
			requests(name, ownLimitRule, s.ownLimits)
		}
	}
	l := c.leases
	l.mu.Lock()
	calls, keys := l.calls.lastID, len(l.accounts)
	l.mu.Unlock()
	offline := 0.0
	if c.Offline() {
		offline = 1
	}
	counter(callsDesc, calls)
	counter(ownCountDesc, l.ownCount.Load())
	counter(forgottenDesc, c.Forgotten())
	ch <- prometheus.MustNewConstMetric(keysDesc, prometheus.GaugeValue, float64(keys))
	ch <- prometheus.MustNewConstMetric(offlineDesc, prometheus.GaugeValue, offline)
}
