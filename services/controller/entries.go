package controller

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// The parts of a ratio message, which must fit NATS's 1 MiB.
const (
	exactBytes     = 500 << 10
	patternBytes   = 250 << 10
	mentionedBytes = 100 << 10 // for callers, and again for procedures
)

// An arena hands out room for entries. The nil arena allocates each time.
type arena []schema.Ratio

// take returns n entries, which may hold anything.
func (a *arena) take(n int) []schema.Ratio {
	if a == nil {
		return make([]schema.Ratio, n)
	}
	if cap(*a)-len(*a) < n {
		*a = make(arena, 0, 2*cap(*a)+n)
	}
	*a = (*a)[:len(*a)+n]
	return (*a)[len(*a)-n:]
}

// entries lists the zone's ratios: the exact ones, then the patterns. A flow with
// no drops has an entry only if the patterns may be wrong about it.
func (z *zone) entries(p *probes, rough bool, room *arena) []schema.Ratio {
	if len(p.keys) == 0 {
		return []schema.Ratio{}
	}
	told := make([]bool, len(p.keys))
	patterns, whole := z.choosePatterns(p, told)
	everyFlow := rough || patterns > 0 && !whole
	exact, size := 0, 0
	for _, f := range z.flows {
		if everyFlow || f.cohort.drops() {
			exact, size = exact+1, size+int(f.bytes)+f.cohort.bytes()
		}
	}
	flows := z.flows
	if size > exactBytes {
		flows = z.heaviestFirst() // the lightest are left to the patterns
	}

	out := room.take(exact + patterns)
	n, size := 0, 0
	for _, f := range flows {
		if everyFlow || f.cohort.drops() {
			if size += int(f.bytes) + f.cohort.bytes(); size > exactBytes {
				break
			}
			f.cohort.write(&out[n], f.key, false)
			n++
		}
	}
	for i, key := range slices.Backward(p.keys) {
		if told[i] {
			z.probes[i].write(&out[n], key, true)
			n++
		}
	}
	if !slices.ContainsFunc(out[:n], func(r schema.Ratio) bool { return r.Drop > 0 || r.ShadowDrop > 0 }) {
		return []schema.Ratio{}
	}
	return out[:n]
}

func (z *zone) heaviestFirst() []*flow {
	rates := make(map[*flow]float32, len(z.flows))
	for _, src := range z.sources {
		for _, r := range src.readings {
			if src.followed {
				rates[r.flow] += r.rate
			}
		}
	}
	return slices.SortedStableFunc(slices.Values(z.flows), func(a, b *flow) int { return cmp.Compare(rates[b], rates[a]) })
}

// choosePatterns marks in told the probes that say something that the broader
// ones do not. It returns how many, and whether none was left out for room.
func (z *zone) choosePatterns(p *probes, told []bool) (n int, whole bool) {
	size := 0
	for i, c := range z.probes {
		var broader verdict // what a client would find without this one
		if j := slices.IndexFunc(p.covers[i], func(j int) bool { return told[j] }); j >= 0 {
			broader = z.probes[p.covers[i][j]].verdict
		}
		if c.verdict == broader {
			continue
		}
		if size += p.bytes[i] + c.bytes(); size > patternBytes {
			return n, false
		}
		told[i] = true
		n++
	}
	return n, len(p.keys) < maxProbes
}

func (v *verdict) write(r *schema.Ratio, key wire.Key, pattern bool) {
	r.Caller, r.Procedure, r.Pattern = key.Caller, key.Procedure, pattern
	r.Drop, r.ShadowDrop = v.drop, v.shadowDrop
	r.Rule, r.ShadowRule = v.rule.name(), v.shadowRule.name()
}

func (r *rule) name() string {
	if r == nil {
		return ""
	}
	return r.Name
}

// bytes is the most that an entry takes in JSON beside its key. Rule names are
// printable ASCII, which escaping at most doubles.
func (v *verdict) bytes() int {
	const fields = 120
	return fields + 2*(len(v.rule.name())+len(v.shadowRule.name()))
}

func keyBytes(key wire.Key) int { return quoted(key.Caller) + quoted(key.Procedure) }

// quoted is the most that a name takes in a JSON list.
func quoted(name string) int {
	size := len(name) + len(`"",`)
	for _, r := range name {
		switch {
		case r == '"' || r == '\\':
			size++
		case r < ' ' || r == '\u2028' || r == '\u2029':
			size += 5
		}
	}
	return size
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
