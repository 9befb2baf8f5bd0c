package rulestore

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/streams/retry"
)

// health is what a follower knows to be wrong with the store.
type health struct {
	reading           *retry.Outage
	mends, badCopies  prometheus.Counter
	damaged, copyFail prometheus.Gauge

	mu                            sync.Mutex
	unmended, uncopied            error
	lastMended                    string
	mendedAt, restoredAt, badCopy time.Time
}

func newHealth(log *slog.Logger) *health {
	return &health{
		reading: &retry.Outage{Log: log, Began: "cannot read the rule store; the last rules stay in force", Ended: "reading the rule store again"},
		mends: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "grl_rule_store_mended_total", Help: "Documents that the rule store had lost to damage, and that were written back."}),
		badCopies: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "grl_rule_store_copy_damaged_total", Help: "Times that the second copy of the rules could not be read, and was made again."}),
		damaged: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rule_store_damaged_services", Help: "Services whose stored rules are damaged, with no copy to mend them from."}),
		copyFail: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "grl_rule_store_copy_failing", Help: "1 while the second copy of the rules cannot be written."}),
	}
}

func (h *health) set(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *health) mended(service string) {
	h.mends.Inc()
	h.set(func() { h.mendedAt, h.lastMended = time.Now(), service })
}

func (h *health) stillDamaged(services []string) {
	h.damaged.Set(float64(len(services)))
	h.set(func() {
		h.unmended = nil
		if len(services) > 0 {
			h.unmended = fmt.Errorf("the rule store is damaged, and no copy has the rules of %.200q, which are not in force; apply them with --force, or run grl restore", services[:min(len(services), 5)])
		}
	})
}

func (h *health) copied(err error) {
	h.set(func() {
		h.uncopied = nil
		h.copyFail.Set(0)
		if err != nil {
			h.uncopied = fmt.Errorf("cannot write the second copy of the rules: %w", err)
			h.copyFail.Set(1)
		}
	})
}

// unreachable leaves out an election, which takes a few seconds.
func (h *health) unreachable() error { return h.reading.Lasting(callTimeout) }

func (h *health) unreachableGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "grl_rule_store_unreachable", Help: "1 while the rule store cannot be read."}, func() float64 {
		if h.unreachable() != nil {
			return 1
		}
		return 0
	})
}

// Troubles returns what Follow finds wrong with the store, and what it has lately put right.
func (s *Store) Troubles(lately time.Duration) (troubles []error) {
	h := s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	note := func(holds bool, err error) {
		if holds {
			troubles = append(troubles, err)
		}
	}
	unread := h.unreachable()
	note(unread != nil, fmt.Errorf("cannot read the rule store: %w", unread))
	note(h.unmended != nil, h.unmended)
	note(h.uncopied != nil, h.uncopied)
	note(time.Since(h.mendedAt) < lately, fmt.Errorf("the rule store was damaged, and the rules of %q were written back from a second copy; check the NATS server's disk", h.lastMended))
	note(time.Since(h.restoredAt) < lately, errors.New("the rule store was found empty, and the last rules were written back; check the NATS server's disk"))
	note(time.Since(h.badCopy) < lately, errors.New("the second copy of the rules was damaged, and was made again; check its disk"))
	return troubles
}
