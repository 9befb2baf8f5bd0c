package core

import (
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

// A Name is a bucket's service and key.
type Name struct {
	Service string
	wire.Key
}

// nameOf returns the name of the ordinary bucket that a request is counted in.
func nameOf(b schema.Bucket) Name {
	b = b.Clean()
	return Name{b.Service, wire.Key{Caller: b.Caller, Procedure: b.Procedure}}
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
	// The first rule to shadow-drop, and to drop, has the counter. Later ones have their own.
	firstRules [2]atomic.Pointer[string]
	laterRules atomic.Pointer[[]*refusal]
	owner      *service
	*bucketState
}

func (b *bucket) firstRule(refused Outcome) *atomic.Pointer[string] {
	return &b.firstRules[refused>>1&1]
}

// bucketState is the part of a bucket that requests never touch.
type bucketState struct {
	kind    wire.Kind
	level   int // of folding; wire.Levels for the bucket of last resort
	evicted bool
	active  time.Duration
	weight  float64 // noted before a sort, which would compute it many times over

	forgotten [3]uint64 // by Outcome, the counts of refusals that were swept

	total    wire.Counts // as last read
	closed   wire.Counts // at the end of the last closed second
	reported wire.Counts
	flushed  wire.Counts
	history  history
}

func (b *bucket) key() wire.Key {
	return wire.Key{Caller: b.caller, Procedure: b.procedure, Kind: b.kind}
}

func (b *bucket) name() Name { return Name{b.service, b.key()} }

// draw returns the number that decides the bucket's next request by a ratio.
func (b *bucket) draw() uint32 {
	n := b.counters[Admitted].Load() + b.counters[Dropped].Load() + b.counters[ShadowDropped].Load()
	for _, r := range b.refusals() {
		n += r.counter.Load()
	}
	return evenDraw(b.hash, n)
}

func (b *bucket) read() {
	if !b.evicted {
		b.setTotal(false)
	}
}

func (b *bucket) retire() {
	b.evicted = true
	b.setTotal(true)
}

func (b *bucket) setTotal(last bool) {
	take := func(counter *atomic.Uint64) uint64 {
		if last {
			return counter.Swap(retired)
		}
		return counter.Load()
	}
	sums := b.forgotten
	for outcome := range sums {
		sums[outcome] += take(&b.counters[outcome])
	}
	for _, r := range b.refusals() {
		r.total = take(&r.counter)
		sums[r.outcome] += r.total
	}
	b.total = wire.Counts{Offered: sums[Admitted] + sums[Dropped] + sums[ShadowDropped], Dropped: sums[Dropped], ShadowDropped: sums[ShadowDropped]}
}

// closeSecond notes the counts that the next regular report carries.
func (b *bucket) closeSecond() {
	b.closed = b.total
	for _, r := range b.refusals() {
		r.closed = r.total
	}
}
