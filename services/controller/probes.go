package controller

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// Probes are buckets with no traffic that go through the rules to find the
// ratio of a pattern. They keep their cohorts from one pass to the next.
type probes struct {
	keys  []wire.Key // broadest first
	bytes []int      // what each key takes in JSON
	// covers lists for each key the broader ones that cover it, narrowest first.
	covers [][]int
	// stale means that groups have come or gone since the probes were placed.
	stale bool
}

// placeProbes gives each own zone the probes that the cutting rules call for.
func (s *service) placeProbes() {
	redraw := s.probes.stale
	for _, r := range s.rules {
		redraw = r.markDistinct() || redraw
	}
	if redraw {
		cutting := slices.DeleteFunc(slices.Clone(s.rules), func(r *rule) bool { return !r.cutting })
		if keys := withMarks(probeKeys(cutting), s.marks); !slices.Equal(keys, s.probes.keys) {
			s.probes = newProbes(keys)
		}
	}
	for _, z := range s.zones {
		if !z.own || !s.probes.stale && len(z.probes) == len(s.probes.keys) {
			continue
		}
		z.releaseProbes()
		for _, key := range s.probes.keys {
			c := s.cohort(z, key, (*rule).groupAhead)
			c.probes++
			z.probes = append(z.probes, c)
		}
	}
	s.probes.stale = false
}

// markDistinct marks the groups that patterns must tell apart, and reports
// whether they are not the same as before.
func (r *rule) markDistinct() (changed bool) {
	for _, b := range r.budgets {
		for g := range b.groups {
			common := b.tiers[g.key.tier][0]
			distinct := b.cutting && (g == common || g.pass != common.pass)
			changed, g.distinct = changed || distinct != g.distinct, distinct
		}
	}
	return changed
}

func (z *zone) releaseProbes() {
	for _, c := range z.probes {
		c.probes--
	}
	z.probes = nil
}

func newProbes(keys []wire.Key) probes {
	p := probes{keys: keys, bytes: make([]int, len(keys)), covers: make([][]int, len(keys)), stale: true}
	index := make(map[wire.Key]int, len(keys))
	var callers, procedures schema.Patterns // the prefixes so far
	for i, key := range keys {
		coveringProcedures := covering(&procedures, key.Procedure)
		for _, caller := range covering(&callers, key.Caller) {
			for _, procedure := range coveringProcedures {
				if j, ok := index[wire.Key{Caller: caller, Procedure: procedure}]; ok {
					p.covers[i] = append(p.covers[i], j)
				}
			}
		}
		slices.SortFunc(p.covers[i], func(a, b int) int { return b - a })
		index[key], p.bytes[i] = i, keyBytes(key)
	}
	return p
}

// covering returns name and the prefixes that match it. If name is a new prefix,
// it joins them.
func covering(prefixes *schema.Patterns, name string) []string {
	names, known := []string{name}, false
	for _, p := range *prefixes {
		if string(p) == name {
			known = true
		} else if p.Matches(name) {
			names = append(names, string(p))
		}
	}
	if p := schema.Pattern(name); p.IsPrefix() && !known {
		*prefixes = append(*prefixes, p)
	}
	return names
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

// withMarks repeats the keys for each kind of extra bucket, which would otherwise
// take the ratio of a rule that does not count it.
func withMarks(keys []wire.Key, marks []wire.Mark) []wire.Key {
	plain := keys
	for _, mark := range marks {
		for _, key := range plain {
			keys = append(keys, wire.Key{Caller: string(mark) + key.Caller, Procedure: key.Procedure})
		}
	}
	return keys[:min(len(keys), maxProbes)]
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
			if g.distinct && g.key.caller != "" {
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
