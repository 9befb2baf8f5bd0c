package enforcement

import (
	"math/rand/v2"

	"github.com/grl/grl/schema"
)

// DropRatio returns the share of requests like r that the rules now drop on
// average, from 0 to 1. It counts nothing. It is 0 for shadow rules and while
// failing open.
//
// With Record, it lets something else do the dropping, such as a proxy that
// takes a quota.
func (l *Limiter) DropRatio(r Request) float64 { return l.meter.DropRatio(r.bucket()) }

// Record counts r, at its Cost, as allowed or dropped by someone else. It is
// counted as arriving now, so spread a batch over the time that it covers, or
// it will be taken for a surge.
func (l *Limiter) Record(r Request, allowed bool) {
	l.meter.Record(r.bucket(), countOf(r.Cost), allowed, rand.Uint32())
}

func (r Request) bucket() schema.Bucket {
	return schema.Bucket{Service: r.Service, Caller: r.Caller, Procedure: r.Procedure}
}
