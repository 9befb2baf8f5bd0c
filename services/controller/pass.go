package controller

import (
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// Early totals start a pass at most every passGap, and regular ones every
	// idlePassGap.
	passGap     = 4 * time.Millisecond
	idlePassGap = 500 * time.Millisecond
	// Ratios go out early when some group's pass has moved by this share.
	earlyChange = 0.04
)

// A service is the unit of work: no rule looks across two.
type service struct {
	name  string
	entry pace.Entry[*service]

	given               []schema.Rule
	rules               []*rule // in the order that they apply
	callers, procedures schema.Patterns
	zones               []*zone
	probes              probes
	marks               []wire.Mark // of the extra buckets seen so far
	groupIDs            uint64

	passed, nextBeat time.Duration
	// changed means that the ratios last sent are out of date.
	changed bool
	fanOut  pace.Allowance
}

func newService(name string, rules []schema.Rule) *service {
	s := &service{name: name, passed: -idlePassGap}
	s.entry.Item = s
	s.setRules(rules)
	return s
}

// setRules reports whether the rules differ from those in force.
func (s *service) setRules(given []schema.Rule) bool {
	if reflect.DeepEqual(given, s.given) {
		return false
	}
	old := make(map[string]*rule, len(s.rules))
	for _, r := range s.rules {
		old[r.Name] = r
	}
	s.given, s.rules, s.changed = given, nil, true
	for _, next := range slices.SortedFunc(slices.Values(given), Compare) {
		r := &rule{Rule: next, byKey: map[budgetKey]*budget{}}
		if was := old[next.Name]; was != nil && countsLike(was.Rule, next) {
			r.byKey, r.budgets = was.byKey, was.budgets
			delete(old, next.Name)
		}
		s.rules = append(s.rules, r)
	}
	s.callers, s.procedures = mentioned(given)
	s.probes = probes{stale: true}
	for _, z := range s.zones {
		z.prompted = true // the patterns may be new, even if no ratio is
		s.regroup(z)
	}
	return true
}

// zone returns nil if there is no room for another.
func (s *service) zone(name schema.Zone, own bool) *zone {
	for _, z := range s.zones {
		if z.name == name {
			return z
		}
	}
	if len(s.zones) >= maxZones {
		return nil
	}
	z := &zone{name: name, own: own, byKey: map[wire.Key]*flow{}, bySignature: map[string]*cohort{}, outbox: outbox{prompted: true}}
	s.zones = append(s.zones, z)
	return z
}

func (s *service) passTime(now time.Duration, urgent bool) time.Duration {
	if urgent {
		return max(now, s.passed+passGap)
	}
	return max(now, s.passed+idlePassGap)
}

// pass runs the rules over the latest totals. It returns the messages to send,
// and when to run again.
func (s *service) pass(now pace.Instant, room *arena) (_ []*schema.Ratios, next time.Duration) {
	s.passed = now.Mono
	ended := false
	s.zones = slices.DeleteFunc(s.zones, func(z *zone) bool {
		ended = z.refresh(now.Mono) || ended
		return len(z.sources) == 0
	})
	beat := now.Mono >= s.nextBeat
	if beat {
		s.nextBeat = pace.NextBeat(now.Mono, s.name)
	}
	next = s.nextBeat
	for _, r := range s.rules {
		if ended {
			r.members = slices.DeleteFunc(r.members, func(m member) bool { return m.cohort.empty() })
		}
		if recheck := r.apply(now); recheck > 0 {
			next = min(next, now.Mono+max(recheck, passGap))
		}
		s.changed = s.changed || r.moved()
		s.probes.stale = s.probes.stale || r.shrunk
	}
	messages, retry := s.send(now.Mono, beat, room)
	return messages, min(next, retry)
}

// apply settles the rule's budgets on what its members still carry, and takes
// its drops from them.
func (r *rule) apply(now pace.Instant) (recheck time.Duration) {
	r.cutting, r.shrunk = false, false
	if r.Limit == 0 {
		r.groupFor(budgetKey{}, groupKey{}).inUse = true // it blocks with no traffic too
	}
	for _, m := range r.members {
		m.group.inUse = m.group.inUse || m.cohort.flows > 0
	}
	r.budgets = slices.DeleteFunc(r.budgets, func(b *budget) bool {
		groups := len(b.byKey)
		idle := b.tidy(now.Mono)
		if idle {
			delete(r.byKey, b.key)
		}
		r.shrunk = r.shrunk || idle || len(b.byKey) < groups
		return idle
	})
	for _, m := range r.members {
		m.group.offered += m.cohort.rate
		m.group.arriving.add(m.cohort.traffic, m.cohort.pass)
	}
	if r.limit = r.LimitAt(now.Wall); r.Expired(now.Wall) {
		r.limit = math.Inf(1)
	}
	for _, b := range r.budgets {
		if wait := b.settle(now.Mono, r.limit); wait > 0 && (recheck == 0 || wait < recheck) {
			recheck = wait
		}
		r.cutting = r.cutting || b.cutting
	}
	if r.cutting {
		for _, m := range r.members {
			if m.enforced {
				m.cohort.pass *= m.group.pass
			}
		}
	}
	return recheck
}

func (r *rule) moved() bool {
	for _, b := range r.budgets {
		for g := range b.groups {
			if g.pass != g.told && (g.pass == 1 || pace.Apart(g.pass, g.told, earlyChange)) {
				return true
			}
		}
	}
	return false
}

func (r *rule) markTold() {
	for _, b := range r.budgets {
		for g := range b.groups {
			g.told = g.pass
		}
	}
}
