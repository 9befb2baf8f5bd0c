package controller

import (
	"encoding/binary"
	"slices"

	"github.com/grl/grl/schema/wire"
)

// A cohort is the buckets of one zone that are in the same group of every rule.
// They share one fate, so the rules visit the cohort and not each bucket.
type cohort struct {
	traffic
	verdict
	// pass is the share that the rules so far let through.
	pass float64

	signature     string
	flows, probes int32
}

func (c *cohort) empty() bool { return c.flows == 0 && c.probes == 0 }

// enrol puts a flow in its cohort, adding the budgets and groups that it needs.
func (s *service) enrol(z *zone, f *flow) {
	f.cohort = s.cohort(z, f.key, (*rule).groupFor)
	if f.cohort.flows++; f.cohort.flows == 1 {
		s.probes.stale = true // it may have brought a group
	}
	if mark, _ := wire.CutMark(f.key.Caller); mark != "" && !slices.Contains(s.marks, mark) {
		s.marks, s.probes.stale = append(s.marks, mark), true
	}
}

// cohort returns the cohort of a bucket that is in the groups that find gives.
func (s *service) cohort(z *zone, key wire.Key, find func(*rule, budgetKey, groupKey) *group) *cohort {
	type place struct {
		rule  *rule
		group *group
	}
	places, signature := make([]place, 0, 8), make([]byte, 0, 32)
	for _, r := range s.rules {
		key, counted := key.Under(&r.Rule)
		if !counted {
			continue
		}
		k, ok := r.budgetKey(z.name, key)
		if !ok {
			continue
		}
		if g := find(r, k, r.groupKey(key)); g != nil {
			if g.id == 0 {
				s.groupIDs++
				g.id = s.groupIDs
			}
			places, signature = append(places, place{r, g}), binary.AppendUvarint(signature, g.id)
		}
	}
	c := z.bySignature[string(signature)]
	if c == nil {
		c = &cohort{signature: string(signature)}
		z.bySignature[c.signature] = c
		z.cohorts = append(z.cohorts, c)
		for _, p := range places {
			p.rule.members = append(p.rule.members, member{c, p.group, p.rule.enforcedIn(z.name)})
		}
	}
	return c
}

// regroup sorts a zone's flows afresh, for rules that have no members yet.
func (s *service) regroup(z *zone) {
	z.bySignature, z.cohorts, z.probes = map[string]*cohort{}, nil, nil
	for _, f := range z.flows {
		s.enrol(z, f)
	}
	for _, src := range z.sources {
		for i, r := range src.readings {
			src.readings[i].cohort = r.flow.cohort
		}
	}
}

// clearCohorts readies the cohorts for a pass, and reports whether any has ended.
func (z *zone) clearCohorts() (ended bool) {
	z.cohorts = slices.DeleteFunc(z.cohorts, func(c *cohort) bool {
		c.traffic, c.pass = traffic{}, 1
		if c.empty() {
			delete(z.bySignature, c.signature)
			ended = true
		}
		return c.empty()
	})
	return ended
}
