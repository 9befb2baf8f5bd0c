package core

import (
	"math/bits"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A Batch is what became of many requests to one bucket.
type Batch struct {
	wire.Counts
	Rule, ShadowRule string
}

// DecideMany counts n recorded requests, and splits them by their bucket's ratio
// at a cost that does not grow with n. draw settles the rounding. The names must
// be clean, and may be an overflow bucket's.
//
// It is for virtual time: unlike Decide, it must not run beside Tick.
func (m *Meter) DecideMany(name *schema.Bucket, n uint64, draw uint32) Batch {
	b := m.find(name.Service, wire.Key{Caller: name.Caller, Procedure: name.Procedure})
	if b == nil {
		if b = m.place(*name); b == nil {
			m.untracked.Add(n)
			return Batch{Counts: wire.Counts{Offered: n}}
		}
	}
	v := b.verdict.Load()
	dropped, either := share(n, v.dropBelow, draw), share(n, v.shadowBelow, draw)
	b.counters[Admitted].Add(n - either)
	if either > 0 {
		b.counters[Dropped].Add(dropped)
		b.counters[ShadowDropped].Add(either - dropped)
	}
	return Batch{wire.Counts{Offered: n, Dropped: dropped, ShadowDropped: either - dropped}, v.rules[Dropped], v.rules[ShadowDropped]}
}

// share returns n × below / 2³², rounded up if draw is below the fraction.
func share(n, below uint64, draw uint32) uint64 {
	hi, lo := bits.Mul64(n, below)
	whole := hi<<32 | lo>>32
	if draw < uint32(lo) {
		whole++
	}
	return whole
}
