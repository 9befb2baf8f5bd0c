package core

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// An Outcome is what became of a request.
type Outcome uint8

// The outcomes, in order of severity. A shadow-dropped request is served.
const (
	Admitted Outcome = iota
	ShadowDropped
	Dropped
)

// A verdict is a ratio, made ready for a 32-bit draw.
type verdict struct {
	dropBelow, shadowBelow uint64
	rules                  [3]string // by Outcome
}

var admitAll = new(verdict)

func newVerdict(r schema.Ratio) verdict {
	below := func(share float64) uint64 { return uint64(math.Round(min(share, 1) * (1 << 32))) }
	return verdict{
		dropBelow:   below(r.Drop),
		shadowBelow: below(r.Drop + r.ShadowDrop),
		rules:       [3]string{Dropped: r.Rule, ShadowDropped: cmp.Or(r.ShadowRule, r.Rule)},
	}
}

// judge counts the thresholds that the draw is below, by the sign of the
// difference. A branch on a random number would be mispredicted.
func (v *verdict) judge(draw uint32) Outcome {
	return Outcome((uint64(draw)-v.shadowBelow)>>63 + (uint64(draw)-v.dropBelow)>>63)
}

// retired is set in the counters of an evicted bucket. A request that raced
// with the eviction sees it in the result of its own add, and counts again
// elsewhere.
const retired = 1 << 63

// A bucket takes two cache lines: requests only read the first, so cores that
// contend for the counters still share the names.
type bucket struct {
	hash                       uint64
	service, caller, procedure string
	verdict                    atomic.Pointer[verdict]

	counters [3]atomic.Uint64 // by Outcome
	owner    *service
	*ledger
	_ [24]byte
}

// ledger is the part of a bucket that requests never touch.
type ledger struct {
	level   int // of folding; wire.Levels for the bucket of last resort
	evicted bool
	active  time.Duration
	weight  float64 // noted before a sort, which would compute it many times over

	total    wire.Counts // as last read
	closed   wire.Counts // at the end of the last closed second
	reported wire.Counts
	flushed  wire.Counts
	trend    trend
}

func (b *bucket) key() wire.Key { return wire.Key{Caller: b.caller, Procedure: b.procedure} }

func (b *bucket) read() {
	if !b.evicted {
		b.setTotal(b.counters[Admitted].Load(), b.counters[Dropped].Load(), b.counters[ShadowDropped].Load())
	}
}

func (b *bucket) retire() {
	b.evicted = true
	b.setTotal(b.counters[Admitted].Swap(retired), b.counters[Dropped].Swap(retired), b.counters[ShadowDropped].Swap(retired))
}

func (b *bucket) setTotal(admitted, dropped, shadowDropped uint64) {
	b.total = wire.Counts{Offered: admitted + dropped + shadowDropped, Dropped: dropped, ShadowDropped: shadowDropped}
}
