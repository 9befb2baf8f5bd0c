package configurator

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/grl/grl/streams/rulestore"
)

const (
	// A rule is near its limit from this share of it. Default headroom puts the
	// usual peak at 0.83.
	nearLimit = 0.9
	// maxNearSeries bounds how many such rules have a series each.
	maxNearSeries = 50
)

var stages = []rulestore.Stage{rulestore.StageSoaking, rulestore.StageWaiting, rulestore.StagePartial, rulestore.StageEnforced}

type metrics struct {
	runs                                    *prometheus.CounterVec
	rollbacks, failedSoaks                  prometheus.Counter
	lastSuccess, stale, near, policiesValid prometheus.Gauge
	rules, used                             *prometheus.GaugeVec
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	m := &metrics{
		runs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "grl_rlc_runs_total", Help: "Full plans, and checks of the rollout."}, []string{"kind", "outcome"}),
		rollbacks: with.NewCounter(prometheus.CounterOpts{
			Name: "grl_rlc_rollbacks_total", Help: "Changes undone, and limits raised, because they dropped ordinary traffic or a recurring job."}),
		failedSoaks: with.NewCounter(prometheus.CounterOpts{
			Name: "grl_rlc_failed_soaks_total", Help: "Soaks that started over."}),
		lastSuccess: with.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rlc_last_success_timestamp_seconds", Help: "When limits were last worked out from history and applied."}),
		stale: with.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rlc_history_stale", Help: "1 while history is unreachable, or too old for some service's limits to fall."}),
		near: with.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rlc_rules_near_limit", Help: "Generated rules that reached 90% of their limit in the last 15 minutes."}),
		policiesValid: with.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rlc_policies_valid", Help: "0 while the policy files are refused, and older policies are in force."}),
		rules: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "grl_rlc_rules", Help: "Generated rules."}, []string{"stage"}),
		used: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "grl_rlc_limit_used_ratio", Help: "Busiest second over the limit, for the 50 rules nearest to theirs."}, []string{"service", "rule"}),
	}
	m.policiesValid.Set(1)
	for _, kind := range []string{"plan", "check"} {
		for _, outcome := range []string{"ok", "no_history", "failed"} {
			m.runs.WithLabelValues(kind, outcome) // so that a first failure shows as a rise
		}
	}
	return m
}

func (m *metrics) changed(c *Change) {
	switch {
	case c.undoesHarm():
		m.rollbacks.Inc()
	case c.Action == FailSoak:
		m.failedSoaks.Inc()
	}
}

// ran records a run. plan is nil if the rule store could not be read.
func (m *metrics) ran(full bool, plan *Plan, err error) {
	kind, outcome := "check", "ok"
	if full {
		kind = "plan"
	}
	if plan != nil {
		m.describe(plan)
	}
	switch {
	case err != nil:
		outcome = "failed"
	case plan.HistoryError != "":
		outcome = "no_history"
	}
	m.runs.WithLabelValues(kind, outcome).Inc()
}

func (m *metrics) describe(plan *Plan) {
	type nearRule struct {
		service string
		load
	}
	var near []nearRule
	counts, stale := map[rulestore.Stage]int{}, 0.0
	if plan.HistoryError != "" {
		stale = 1
	}
	for _, s := range plan.Services {
		entries := s.base.Rules
		if s.Applied {
			entries = s.entries
		}
		for i := range entries {
			if generated(&entries[i]) {
				counts[entries[i].State.Stage]++
			}
		}
		for _, l := range s.loads {
			if l.used >= nearLimit {
				near = append(near, nearRule{s.Service, l})
			}
		}
		if s.Stale {
			stale = 1
		}
	}
	m.stale.Set(stale)
	for _, stage := range stages {
		m.rules.WithLabelValues(string(stage)).Set(float64(counts[stage]))
	}
	m.near.Set(float64(len(near)))
	slices.SortFunc(near, func(a, b nearRule) int {
		return cmp.Or(cmp.Compare(b.used, a.used), cmp.Compare(a.service, b.service), cmp.Compare(a.rule, b.rule))
	})
	m.used.Reset()
	for _, n := range near[:min(len(near), maxNearSeries)] {
		m.used.WithLabelValues(n.service, n.rule).Set(n.used)
	}
}
