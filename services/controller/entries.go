package controller

import (
	"cmp"
	"math"
	"slices"

	"github.com/grl/grl/schema"
)

// The parts of a ratio message, which must fit NATS's 1 MiB.
const (
	exactBytes     = 500 << 10
	patternBytes   = 250 << 10
	mentionedBytes = 100 << 10 // for callers, and again for procedures
)

// entries lists a zone's ratios: the exact ones, then the patterns.
func entries(flows, probes []*flow) []schema.Ratio {
	if len(probes) == 0 {
		return []schema.Ratio{}
	}
	patterns := patternEntries(probes)
	out := make([]schema.Ratio, 0, len(flows)+len(patterns))
	size := 0
	add := func(f *flow) {
		// A bucket with no drops needs an entry only to escape a pattern.
		if r := f.ratio(); drops(r) || drops(firstMatch(patterns, r)) {
			if size += entrySize(r); size <= exactBytes {
				out = append(out, r)
			}
		}
	}
	for _, f := range flows {
		add(f)
	}
	if size > exactBytes {
		// The lightest are left to the patterns.
		out, size = out[:0], 0
		for _, f := range slices.SortedStableFunc(slices.Values(flows), func(a, b *flow) int { return cmp.Compare(b.rate, a.rate) }) {
			add(f)
		}
	}
	for _, r := range slices.Backward(patterns) {
		out = append(out, r)
	}
	return out
}

// patternEntries returns, broadest first, the probes that say something that
// the broader ones do not.
func patternEntries(probes []*flow) []schema.Ratio {
	var patterns []schema.Ratio
	size := 0
	for _, f := range probes {
		r := f.ratio()
		r.Pattern = true
		broader := firstMatch(patterns, r)
		broader.Caller, broader.Procedure, broader.Pattern = r.Caller, r.Procedure, true
		if r == broader {
			continue
		}
		if size += entrySize(r); size > patternBytes {
			break
		}
		patterns = append(patterns, r)
	}
	return patterns
}

// firstMatch does what a client will, on patterns that are still broadest first.
func firstMatch(patterns []schema.Ratio, of schema.Ratio) schema.Ratio {
	for i := len(patterns) - 1; i >= 0; i-- {
		if p := &patterns[i]; schema.Pattern(p.Caller).Matches(of.Caller) && schema.Pattern(p.Procedure).Matches(of.Procedure) {
			return *p
		}
	}
	return schema.Ratio{}
}

func (f *flow) ratio() schema.Ratio {
	r := schema.Ratio{Caller: f.key.Caller, Procedure: f.key.Procedure, Drop: round(f.drop), ShadowDrop: round(f.shadowDrop)}
	if r.ShadowDrop > 0 {
		r.Rule, r.ShadowRule = f.shadowRule.Name, f.shadowRule.Name
	}
	if r.Drop > 0 {
		r.Rule = f.rule.Name
	}
	return r
}

func drops(r schema.Ratio) bool { return r.Drop > 0 || r.ShadowDrop > 0 }

// round keeps the JSON short. Nine places still hold a limit of 1 to within 1%
// against ten million a second.
func round(share float64) float64 { return math.Round(share*1e9) / 1e9 }

// quoted is the most that a name takes in JSON. Names are clean, so only quotes,
// backslashes and two line separators are escaped, each to twice its length.
func quoted(name string) int { return 2*len(name) + 3 }

func entrySize(r schema.Ratio) int {
	const fields = 120
	return fields + quoted(r.Caller) + quoted(r.Procedure) + quoted(r.Rule) + quoted(r.ShadowRule)
}

func fitPatterns(ps schema.Patterns) schema.Patterns {
	size := 0
	for i, p := range ps {
		if size += quoted(string(p)); size > mentionedBytes {
			return ps[:i]
		}
	}
	return ps
}
