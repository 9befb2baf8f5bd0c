package controller

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

// A fleet may have 100,000 rules, so only the fullest get a series.
const (
	minUsed        = 0.5
	maxUsageSeries = 100
)

var usageDesc = prometheus.NewDesc("grl_controller_limit_used_ratio",
	"The rate that reaches a rule over its limit, for the 100 fullest rules at 0.5 or more.", []string{"service", "rule", "mode"}, nil)

// A usage is how full a rule's fullest budget is. Above 1, it is over the limit.
type usage struct {
	service, rule string
	mode          schema.Mode
	used          float64
}

// usages returns the rules at minUsed or more, as of their last evaluation. A rule
// that blocks has no share to give.
func (c *Core) usages() []usage {
	var all []usage
	for _, s := range c.services {
		for _, r := range s.rules {
			rate := 0.0
			for _, b := range r.budgets {
				rate = max(rate, b.sustained())
			}
			if r.Limit > 0 && rate/r.Limit >= minUsed {
				all = append(all, usage{s.name, r.Name, cmp.Or(r.Mode, schema.ModeEnforce), rate / r.Limit})
			}
		}
	}
	return all
}

// fullest sorts all, and returns the part that gets series.
func fullest(all []usage) []usage {
	slices.SortFunc(all, func(a, b usage) int {
		return cmp.Or(cmp.Compare(b.used, a.used), cmp.Compare(a.service, b.service), cmp.Compare(a.rule, b.rule))
	})
	return all[:min(len(all), maxUsageSeries)]
}

type usageCollector struct{ *Service }

func (usageCollector) Describe(ch chan<- *prometheus.Desc) { ch <- usageDesc }

func (s usageCollector) Collect(ch chan<- prometheus.Metric) {
	var all []usage
	s.loop.Do(func(pace.Instant) { all = s.core.usages() })
	for _, u := range fullest(all) {
		metric, err := prometheus.NewConstMetric(usageDesc, prometheus.GaugeValue, u.used, u.service, u.rule, string(u.mode))
		if err != nil {
			metric = prometheus.NewInvalidMetric(usageDesc, err)
		}
		ch <- metric
	}
}
