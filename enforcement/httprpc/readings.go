package httprpc

import (
	"context"
	"maps"
	"slices"

	"github.com/grl/grl/enforcement"
)

// maxReadings bounds the counters that one request can draw on under one quota.
const maxReadings = 8

// A Limiter is an *enforcement.Limiter.
type Limiter interface {
	QuotaAttributes(service string) map[string]bool
	Check(context.Context, enforcement.Request, enforcement.Attributes) enforcement.Answer
	CheckParts(context.Context, string, []enforcement.Part, []enforcement.Attributes) []enforcement.Answer
	Charge(enforcement.Request, ...enforcement.Attributes)
}

// Readings are the sets of attributes that servers could take one request to have.
// There are several if it repeats or respells a header or parameter. It is judged
// by all, so that it cannot show one value to a quota and another to the service.
type Readings []enforcement.Attributes

// Readings reads the attributes that needs names. It returns nil if needs is nil.
func (n *Namer) Readings(needs map[string]bool, r Request) Readings {
	if needs == nil {
		return nil
	}
	settled, disputed := n.gather(needs, r)
	readings := Readings{settled}
	for name, values := range disputed {
		distinct := slices.Compact(slices.Sorted(slices.Values(values)))
		if len(readings)*len(distinct) > maxReadings {
			return likeliest(settled, disputed)
		}
		var more Readings
		for _, reading := range readings {
			for _, value := range distinct {
				more = append(more, maps.Clone(reading))
				more[len(more)-1][name] = value
			}
		}
		readings = more
	}
	return readings
}

// likeliest stands for too many readings: servers mostly take the first value or the last.
func likeliest(settled enforcement.Attributes, disputed map[string][]string) Readings {
	first, last, rest := settled, maps.Clone(settled), maps.Clone(settled)
	for name, values := range disputed {
		first[name], last[name], rest[name] = values[0], values[len(values)-1], ambiguous
	}
	return Readings{first, last, rest}
}

// Check judges r, which counts once under each limit and each key.
func (rs Readings) Check(ctx context.Context, l Limiter, r enforcement.Request) enforcement.Answer {
	switch len(rs) {
	case 0:
		return l.Check(ctx, r, nil)
	case 1:
		return l.Check(ctx, r, rs[0])
	}
	parts := slices.Repeat([]enforcement.Part{{Caller: r.Caller, Procedure: r.Procedure, Cost: r.Cost}}, len(rs))
	answers := l.CheckParts(ctx, r.Service, parts, rs)
	worst := answers[0]
	for _, a := range answers[1:] {
		longerWait := !a.Allowed && (worst.Allowed || a.RetryAfter > worst.RetryAfter)
		lessLeft := worst.Allowed && a.Quota.Rule != "" && (worst.Quota.Rule == "" || a.Quota.Left < worst.Quota.Left)
		if longerWait || lessLeft {
			worst = a
		}
	}
	return worst
}

// Charge adds r.Cost to the quotas that each reading meets.
func (rs Readings) Charge(l Limiter, r enforcement.Request) {
	l.Charge(r, rs...)
}
