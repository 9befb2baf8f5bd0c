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
	key    wire.Key
	mark   wire.Mark
	cost   uint64
	bucket *bucket // nil if there is no room for the service
}

// DecideParts judges all the parts of one request by one draw, so that the
// strictest ratio holds and ratios do not multiply.
//
// The first caller and the first procedure that the parts give name the request,
// and rules for the whole service see only that bucket. A part that brings
// another name is counted in an extra bucket. Every bucket records what became
// of the request as a whole. Time grows with the square of len(parts).
func (m *Meter) DecideParts(service string, parts []Part, draw uint32) {
	if len(parts) == 1 {
		p := &parts[0]
		p.Outcome, p.Rule = m.Decide(service, p.Caller, p.Procedure, p.Cost, draw)
		return
	}
	var whole wire.Key
	for _, p := range parts {
		if p.Cost > 0 {
			whole = wire.Key{Caller: cmp.Or(whole.Caller, p.Caller), Procedure: cmp.Or(whole.Procedure, p.Procedure)}
		}
	}
	tallies := append(make([]tally, 0, 8), m.newTally(service, whole, ""))
	worst := Admitted
	for i := range parts {
		p := &parts[i]
		key := wire.Key{Caller: cmp.Or(p.Caller, whole.Caller), Procedure: cmp.Or(p.Procedure, whole.Procedure)}
		if p.Cost == 0 {
			p.Outcome, p.Rule = m.Decide(service, key.Caller, key.Procedure, 0, draw)
		} else {
			at := slices.IndexFunc(tallies, func(t tally) bool { return t.key == key })
			if at < 0 {
				at, tallies = len(tallies), append(tallies, m.newTally(service, key, markAfter(tallies, key)))
			}
			tallies[at].cost = max(tallies[at].cost, p.Cost)
			p.Outcome, p.Rule = tallies[at].judge(draw)
		}
		worst = max(worst, p.Outcome)
	}
	for _, t := range tallies {
		m.count(service, t, worst)
	}
	if worst == Dropped {
		m.acquit(service, parts, draw)
	}
}

// markAfter says what key adds to the buckets that its request is already in.
func markAfter(earlier []tally, key wire.Key) wire.Mark {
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

// acquit clears a part that was dropped only for a name that it borrowed, as
// long as another part is left to answer for the drop.
func (m *Meter) acquit(service string, parts []Part, draw uint32) {
	innocent := make([]int, 0, 8)
	guilty := false
	for i, p := range parts {
		if p.Outcome != Dropped {
			continue
		}
		if p.Caller == "" || p.Procedure == "" {
			if own, _ := m.Decide(service, p.Caller, p.Procedure, 0, draw); own != Dropped {
				innocent = append(innocent, i)
				continue
			}
		}
		guilty = true
	}
	if !guilty {
		return
	}
	for _, i := range innocent {
		parts[i].Outcome, parts[i].Rule = Admitted, ""
	}
}

func (m *Meter) newTally(service string, key wire.Key, mark wire.Mark) tally {
	name := schema.Bucket{Service: service, Caller: key.Caller, Procedure: key.Procedure}.Clean()
	name.Caller = string(mark) + name.Caller
	b := m.find(name.Service, wire.Key{Caller: name.Caller, Procedure: name.Procedure})
	if b == nil {
		b = m.place(name)
	}
	return tally{key: key, mark: mark, bucket: b}
}

func (t *tally) judge(draw uint32) (Outcome, string) {
	if t.bucket == nil {
		return Admitted, ""
	}
	v := t.bucket.verdict.Load()
	outcome := v.judge(draw)
	return outcome, v.rules[outcome]
}

func (m *Meter) count(service string, t tally, outcome Outcome) {
	for b := t.bucket; b != nil; b = m.newTally(service, t.key, t.mark).bucket {
		if b.counters[outcome].Add(t.cost)&retired == 0 {
			return
		}
		m.awaitSweep()
	}
	if t.mark == "" {
		m.untracked.Add(t.cost)
	}
}
