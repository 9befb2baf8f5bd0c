package controller

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A verdict is what all the rules together do to a flow.
type verdict struct {
	drop, shadowDrop float64
	rule, shadowRule *rule
	// largest is the share that rule drops.
	largest float64
}

// judge sets the verdict of every flow, and returns for each zone the probes:
// flows with no traffic that stand for the buckets that a pattern will cover.
func (s *service) judge() map[*zone][]*flow {
	var cutting []*rule
	for _, r := range s.rules {
		if r.cutting {
			r.probes = r.probes[:0]
			cutting = append(cutting, r)
		}
	}
	if len(cutting) == 0 {
		return nil
	}
	keys := probeKeys(cutting)
	probes := make(map[*zone][]*flow, len(s.zones))
	for _, z := range s.zones {
		if z.own {
			probes[z] = addProbes(cutting, z.name, keys)
		}
	}
	everyFlow := func(visit func(*flow)) {
		for _, z := range s.zones {
			for _, f := range z.flows {
				visit(f)
			}
			for _, f := range probes[z] {
				visit(f)
			}
		}
	}

	everyFlow(func(f *flow) { f.pass = 1 })
	for _, r := range cutting {
		for m := range r.everyMember {
			if m.enforced {
				m.flow.take(r, m.group.pass)
			}
		}
	}
	for i, r := range cutting {
		if !r.partlyShadow() {
			continue
		}
		everyFlow(func(f *flow) { f.pass = 1 })
		switchOn(cutting, i)
		for m := range r.everyMember {
			if f := m.flow; !m.enforced && 1-f.drop-f.pass > f.shadowDrop {
				f.shadowDrop, f.shadowRule = 1-f.drop-f.pass, r
			}
		}
	}
	return probes
}

func (f *flow) take(r *rule, pass float64) {
	dropped := f.pass * (1 - pass)
	if dropped > f.largest {
		f.largest, f.rule = dropped, r
	}
	f.pass *= pass
	f.drop = 1 - f.pass
}

// switchOn leaves in each flow's pass what would get through if rules[i] were
// enforced. The broader rules then see less, and ease off.
func switchOn(rules []*rule, i int) {
	for j, r := range rules {
		if r.Mode == schema.ModeShadow && j != i {
			continue
		}
		if j > i {
			r.suppose()
		}
		for m := range r.everyMember {
			switch {
			case j > i && m.enforced:
				m.flow.pass *= m.group.supposedPass
			case j == i || m.enforced:
				m.flow.pass *= m.group.pass
			}
		}
	}
}

func (r *rule) suppose() {
	for _, b := range r.budgets {
		for g := range b.groups {
			g.supposedRate = 0
		}
	}
	for _, m := range r.members {
		m.group.supposedRate += m.flow.rate * m.flow.pass
	}
	for _, b := range r.budgets {
		b.suppose(r.Limit)
	}
}

func (r *rule) everyMember(yield func(member) bool) {
	for _, list := range [][]member{r.members, r.probes} {
		for _, m := range list {
			if !yield(m) {
				return
			}
		}
	}
}

func addProbes(rules []*rule, zone schema.Zone, keys []wire.Key) []*flow {
	flows := make([]*flow, len(keys))
	for i, key := range keys {
		flows[i] = &flow{key: key}
		for _, r := range rules {
			if k, ok := r.budgetKey(zone, key); ok && r.byKey[k] != nil {
				r.probes = append(r.probes, member{flows[i], r.byKey[k].existing(r.groupKey(key)), r.enforcedIn(zone)})
			}
		}
	}
	return flows
}

// Bounds the work for rules whose patterns multiply out to very many pairs.
const maxProbes = 4096

// probeKeys returns the pairs of patterns that the rules can tell apart,
// broadest first. Any bucket is treated like the last pair that covers it.
func probeKeys(rules []*rule) []wire.Key {
	var callers schema.Patterns
	procedures := make([]schema.Patterns, len(rules))
	for i, r := range rules {
		cs, ps := r.distinctions()
		callers, procedures[i] = append(callers, cs...), ps
	}
	var keys []wire.Key
	for _, caller := range broadestFirst(callers) {
		var ps schema.Patterns
		for i, r := range rules {
			if r.Callers.Matches(string(caller)) {
				ps = append(ps, procedures[i]...)
			}
		}
		for _, procedure := range broadestFirst(ps) {
			if len(keys) == maxProbes {
				return keys
			}
			keys = append(keys, wire.Key{Caller: string(caller), Procedure: string(procedure)})
		}
	}
	return keys
}

// distinctions returns the patterns, and the names with a ratio of their own,
// that decide how the rule treats a bucket.
func (r *rule) distinctions() (callers, procedures schema.Patterns) {
	callers, procedures = patternsOf(&r.Rule)
	if len(r.Callers) == 0 {
		callers = append(callers, "*")
	}
	if len(r.Procedures) == 0 {
		procedures = append(procedures, "*")
	}
	for _, b := range r.budgets {
		switch {
		case !b.cutting || r.Limit == 0:
			continue
		case r.Per == schema.PerCaller:
			callers = append(callers, schema.Pattern(b.key.name))
		case r.Per == schema.PerProcedure:
			procedures = append(procedures, schema.Pattern(b.key.name))
		}
		for g := range b.groups {
			if g.pass != b.tiers[g.key.tier][0].pass {
				callers = append(callers, schema.Pattern(g.key.caller))
			}
		}
	}
	return callers, procedures
}

func patternsOf(r *schema.Rule) (callers, procedures schema.Patterns) {
	callers, procedures = slices.Clone(r.Callers), slices.Clone(r.Procedures)
	for _, t := range r.Priority {
		callers, procedures = append(callers, t.Callers...), append(procedures, t.Procedures...)
	}
	return callers, procedures
}

// mentioned returns every pattern in the rules.
func mentioned(rules []schema.Rule) (callers, procedures schema.Patterns) {
	for i := range rules {
		cs, ps := patternsOf(&rules[i])
		callers, procedures = append(callers, cs...), append(procedures, ps...)
	}
	return fitPatterns(broadestFirst(callers)), fitPatterns(broadestFirst(procedures))
}

// broadestFirst sorts prefixes by length, then exact names, and drops repeats.
func broadestFirst(ps schema.Patterns) schema.Patterns {
	rank := func(p schema.Pattern) int {
		if p.IsPrefix() {
			return len(p)
		}
		return schema.MaxProcedureLen + 2
	}
	slices.SortFunc(ps, func(a, b schema.Pattern) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(string(a), string(b)))
	})
	return slices.Compact(ps)
}
