package core

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A Part is one of the names that a request goes by. Either name may be left to
// the request's other parts. With a Cost of zero it is judged and not counted.
type Part struct {
	Caller, Procedure string
	Cost              uint64

	// Outcome and Rule are set by DecideParts.
	Outcome Outcome
	Rule    string
}

// A tally is one bucket that a request is counted in.
type tally struct {
	key     wire.Key // as the parts gave it
	name    Name     // clean, and with its kind
	cost    uint64
	bucket  *bucket // nil if there is no room for the service
	outcome Outcome
	rule    *string
}

// DecideParts judges all the parts of one request together. The request meets
// the rules of all its names in one order, so a broad rule does not count what a
// narrow one drops.
//
// The first caller and the first procedure that the parts give name the request,
// and rules for the whole service see only that bucket. A part that brings
// another name is counted in an extra bucket. Every bucket records what became
// of the request as a whole. Time grows with the square of len(parts).
func (m *Meter) DecideParts(service string, parts []Part) {
	if len(parts) == 1 {
		p := &parts[0]
		p.Outcome, p.Rule = m.Decide(service, p.Caller, p.Procedure, p.Cost)
		return
	}
	m.decideParts(service, parts, nil, nil)
}

// DecidePartsThen is DecideParts with a further judge, which is asked only if the
// limits allow the request. The buckets record the worse of the two outcomes.
func (m *Meter) DecidePartsThen(service string, parts []Part, further func() (Outcome, *schema.Rule)) {
	m.decideParts(service, parts, nil, further)
}

// Refuse counts a request as dropped by a rule, without taking anything from its limits.
func (m *Meter) Refuse(service string, parts []Part, by *schema.Rule) {
	m.decideParts(service, parts, &by.Name, nil)
}

func (m *Meter) decideParts(service string, parts []Part, refusedBy *string, further func() (Outcome, *schema.Rule)) {
	var whole wire.Key
	for _, p := range parts {
		if p.Cost > 0 {
			whole = wire.Key{Caller: cmp.Or(whole.Caller, p.Caller), Procedure: cmp.Or(whole.Procedure, p.Procedure)}
		}
	}
	keyOf := func(p *Part) wire.Key {
		return wire.Key{Caller: cmp.Or(p.Caller, whole.Caller), Procedure: cmp.Or(p.Procedure, whole.Procedure)}
	}
	tallies := append(make([]tally, 0, 8), m.newTally(service, whole, wire.Ordinary))
	for i := range parts {
		p, key := &parts[i], keyOf(&parts[i])
		if p.Cost == 0 {
			p.Outcome, p.Rule = m.Decide(service, key.Caller, key.Procedure, 0)
			if refusedBy == nil && p.Outcome == Dropped {
				refusedBy = new(p.Rule)
			}
			continue
		}
		at := findTally(tallies, key)
		if at < 0 {
			at, tallies = len(tallies), append(tallies, m.newTally(service, key, kindAfter(tallies, key)))
		}
		tallies[at].cost = max(tallies[at].cost, p.Cost)
	}

	worst := Dropped
	if refusedBy == nil {
		worst, refusedBy = m.judge(tallies)
	}
	if worst != Dropped && further != nil {
		if outcome, rule := further(); outcome > worst {
			worst, refusedBy = outcome, &rule.Name
		}
	}
	for _, t := range tallies {
		m.add(t.name, t.bucket, worst, refusedBy, t.cost)
	}
	for i := range parts {
		if p := &parts[i]; p.Cost > 0 {
			t := &tallies[findTally(tallies, keyOf(p))]
			p.Outcome, p.Rule = t.outcome, *t.rule
		}
	}
	if worst == Dropped {
		m.clearBorrowers(service, parts)
	}
}

func findTally(tallies []tally, key wire.Key) int {
	return slices.IndexFunc(tallies, func(t tally) bool { return t.key == key })
}

func (m *Meter) newTally(service string, key wire.Key, kind wire.Kind) tally {
	name := nameOf(schema.Bucket{Service: service, Caller: key.Caller, Procedure: key.Procedure})
	name.Kind = kind
	b := m.find(name.Service, name.Key)
	if b == nil {
		b = m.place(name)
	}
	return tally{key: key, name: name, bucket: b, rule: unknownRule}
}

// judge sets each tally's outcome, and returns the worst with its rule.
func (m *Meter) judge(tallies []tally) (worst Outcome, by *string) {
	type step struct {
		gate  *gate
		tally int
		order int32
	}
	steps := make([]step, 0, 16)
	for i := range tallies {
		t := &tallies[i]
		if t.cost == 0 {
			continue
		}
		v, gates := m.resolve(t.bucket, t.name, make([]*gate, 0, 8))
		for _, g := range gates {
			steps = append(steps, step{g, i, g.order.Load()})
		}
		if v.shadowBelow != 0 {
			// One draw for all, so that the strictest ratio holds and ratios do not multiply.
			t.outcome, t.rule = v.judge(cmp.Or(tallies[0].bucket, t.bucket).draw())
			if t.outcome > worst {
				worst, by = t.outcome, t.rule
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.order, b.order) })
	for _, s := range steps {
		t := &tallies[s.tally]
		if worst == Dropped || worst == ShadowDropped && s.gate.shadow {
			continue
		}
		if outcome, rule := runGates([]*gate{s.gate}, t.cost); outcome != Admitted {
			t.outcome, t.rule, worst, by = outcome, rule, outcome, rule
		}
	}
	return worst, by
}

// kindAfter says what key adds to the buckets that its request is already in.
func kindAfter(earlier []tally, key wire.Key) wire.Kind {
	newCaller := !slices.ContainsFunc(earlier, func(t tally) bool { return t.key.Caller == key.Caller })
	newProcedure := !slices.ContainsFunc(earlier, func(t tally) bool { return t.key.Procedure == key.Procedure })
	switch {
	case newCaller && newProcedure:
		return wire.NewBoth
	case newCaller:
		return wire.NewCaller
	case newProcedure:
		return wire.NewProcedure
	}
	return wire.NewPair
}

// clearBorrowers admits a part that was dropped only for a name that it borrowed,
// as long as another part is left to answer for the drop.
func (m *Meter) clearBorrowers(service string, parts []Part) {
	borrowers := make([]int, 0, 8)
	answered := false
	for i, p := range parts {
		switch {
		case p.Outcome != Dropped:
		case (p.Caller == "" || p.Procedure == "") && !m.meetsRule(nameOf(schema.Bucket{Service: service, Caller: p.Caller, Procedure: p.Procedure}), p.Rule):
			borrowers = append(borrowers, i)
		default:
			answered = true
		}
	}
	if !answered {
		return
	}
	for _, i := range borrowers {
		parts[i].Outcome, parts[i].Rule = Admitted, ""
	}
}

func (m *Meter) meetsRule(name Name, rule string) bool {
	v, gates := m.resolve(m.place(name), name, make([]*gate, 0, 8))
	return v.dropBelow > 0 && v.rules[Dropped] == rule || slices.ContainsFunc(gates, func(g *gate) bool { return g.group.Rule == rule })
}
