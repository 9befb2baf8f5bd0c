package enforcement

import "github.com/grl/grl/enforcement/core"

// A Part is one of several names that one request is limited under, such as its
// path and its client's address. An empty name is taken from the other parts.
type Part struct {
	Caller, Procedure string
	// Cost is how many requests it counts as. Zero means 1.
	Cost uint32
	// Peek asks without counting.
	Peek bool
}

func (p Part) cost() uint64 {
	if p.Peek {
		return 0
	}
	return countOf(p.Cost)
}

// DecideParts returns a Decision for each part of one request, which should be
// served only if all are allowed. The request counts once towards a rule for the
// whole service, under the first caller and the first procedure given, and a
// rule on any part holds too. It is meant for tens of parts at most.
func (l *Limiter) DecideParts(service string, parts []Part) []Decision {
	judged := make([]core.Part, 0, 8)
	for _, p := range parts {
		judged = append(judged, core.Part{Caller: p.Caller, Procedure: p.Procedure, Cost: p.cost()})
	}
	l.meter.DecideParts(service, judged)
	decisions := make([]Decision, len(judged))
	for i, p := range judged {
		decisions[i] = decision(p.Outcome, p.Rule)
	}
	return decisions
}
