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
	// AfterPeek marks a Cost that may be for a request that a Peek has let through.
	// A quota that this process has seen peeked at then takes it, whatever is left.
	AfterPeek bool
	// Descriptor is set if the part is one of Envoy's descriptors.
	Descriptor *Descriptor
}

func (p Part) cost() uint64 {
	if p.Peek {
		return 0
	}
	return countOf(p.Cost)
}

func coreParts(list []core.Part, parts []Part) []core.Part {
	for _, p := range parts {
		list = append(list, core.Part{Caller: p.Caller, Procedure: p.Procedure, Cost: p.cost()})
	}
	return list
}

// DecideParts returns a Decision for each part of one request, which should be
// served only if all are allowed. The request counts once towards a rule for the
// whole service, under the first caller and the first procedure given, and a
// rule on any part holds too. It is meant for tens of parts at most.
func (l *Limiter) DecideParts(service string, parts []Part) []Decision {
	judged := coreParts(make([]core.Part, 0, 8), parts)
	l.meter.DecideParts(service, judged)
	decisions := make([]Decision, len(judged))
	for i, p := range judged {
		decisions[i] = decision(p.Outcome, p.Rule)
	}
	return decisions
}
