package aggregator

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// A total is passed on early when it has moved this much, and beyond noise.
	earlyChange     = 0.05
	earlyDeviations = 2.5
	// The sum is one test, not one for each bucket, so it can afford more false alarms.
	wholeDeviations = 1.0
	// Early totals come at most every earlyGap, and in the long run every earlyCost.
	earlyGap    = 5 * time.Millisecond
	earlyCost   = 100 * time.Millisecond
	earlyCredit = 20 * earlyCost
	// Clients that wait for ratios are passed on at most this often.
	promptGap = 250 * time.Millisecond

	// Past crowdedAt buckets, a new name needs heavyRate or more to be kept whole.
	// Past foldAt none is, and past fullAt only wire.Rest takes more.
	crowdedAt = 8 * wire.MaxBuckets
	heavyRate = 3
	foldAt    = 2 * crowdedAt
	fullAt    = 3 * crowdedAt
)

// A stream is one service in one zone.
type stream struct {
	key     streamKey
	entry   pace.Entry[*stream]
	folder  *wire.Folder // nil until a ratio message has been seen
	unruled bool
	learnt  time.Duration // about when the last one was

	shares    map[*client]*share
	byKey     map[wire.Key]*bucket
	buckets   []*bucket
	whole     bucket    // the sum of them all
	displaced []*bucket // scratch for update
	sampled   int       // reports in the polls' current round

	moved, prompted            bool
	nextRegular, sent, prompts time.Duration
	early                      pace.Allowance
}

type bucket struct {
	key wire.Key
	sums
	holders           int
	cell              int // where the archive last counted it
	told              float64
	arriving, arrived wire.Counts

	poll   *poll
	polled *sums // set while the poll is ahead of the sums
}

// best returns the figures to pass on.
func (b *bucket) best() *sums {
	if b.polled != nil {
		return b.polled
	}
	return &b.sums
}

// A share is what one client last said of a stream.
type share struct {
	seq   uint64
	heard time.Duration
	parts []part
}

type part struct {
	bucket *bucket
	sums
}

func newStream(key streamKey) *stream {
	s := &stream{key: key, shares: map[*client]*share{}, byKey: map[wire.Key]*bucket{}, prompts: -promptGap}
	s.entry.Item = s
	return s
}

func (s *stream) update(now time.Duration, from *client, seq uint64, r *wire.ServiceReport) {
	sh := s.shares[from]
	if sh == nil {
		sh = new(share)
		s.shares[from] = sh
	} else if seq < sh.seq {
		return
	}
	sh.seq, sh.heard = seq, now
	s.prompted = s.prompted || r.WantsRatios

	old := sh.parts
	s.takeOut(old)
	// The new parts overwrite the old, and a bucket that vanished has moved too.
	for i, p := range old {
		if i >= len(r.Buckets) || !p.bucket.is(r.Buckets[i]) {
			s.displaced = append(s.displaced, p.bucket)
		}
	}
	sh.parts = slices.Grow(old[:0], len(r.Buckets))
	for i, entry := range r.Buckets {
		var b *bucket
		if i < len(old) && old[i].bucket.is(entry) {
			b = old[i].bucket // clients keep their order, which spares a lookup
		} else {
			b = s.bucket(entry)
		}
		p := part{b, newSums(now, entry)}
		b.add(p.sums)
		b.holders++
		b.arriving = b.arriving.Plus(entry.Counts())
		s.whole.add(p.sums)
		sh.parts = append(sh.parts, p)
	}
	if r.Sample {
		s.sample(now, sh.parts, r)
	}
	s.judge(sh.parts)
}

func (s *stream) judge(parts []part) {
	if !s.unruled && !s.moved {
		s.moved = pace.Moved(s.whole.perSecond(), s.whole.told, earlyChange, wholeDeviations) || slices.ContainsFunc(parts, func(p part) bool { return p.bucket.moved() }) ||
			slices.ContainsFunc(s.displaced, (*bucket).moved)
	}
	clear(s.displaced)
	s.displaced = s.displaced[:0]
}

func (b *bucket) is(entry *wire.BucketReport) bool {
	return b.key.Caller == entry.Caller && b.key.Procedure == entry.Procedure
}

func (b *bucket) moved() bool {
	return pace.Moved(b.best().perSecond(), b.told, earlyChange, earlyDeviations)
}

func (s *stream) takeOut(parts []part) {
	for _, p := range parts {
		p.bucket.remove(p.sums)
		p.bucket.holders--
		s.whole.remove(p.sums)
	}
}

func (s *stream) withdraw(from *client) {
	if sh := s.shares[from]; sh != nil {
		s.takeOut(sh.parts)
		delete(s.shares, from)
		s.judge(sh.parts)
	}
}

func (s *stream) bucket(entry *wire.BucketReport) *bucket {
	key := wire.Key{Caller: entry.Caller, Procedure: entry.Procedure}
	if b := s.byKey[key]; b != nil {
		return b
	}
	key = admit(s.byKey, key, float64(entry.Rate), s.folder)
	b := s.byKey[key]
	if b == nil {
		b = &bucket{key: key}
		s.byKey[key] = b
		s.buckets = append(s.buckets, b)
	}
	return b
}

// admit returns the key to count a new name under, so that the table stays bounded.
func admit[V any](table map[wire.Key]V, key wire.Key, rate float64, folder *wire.Folder) wire.Key {
	if n := len(table); n >= foldAt || n >= crowdedAt && rate < entryRate(n) {
		key = folder.Levels(key)[wire.Levels-1]
		if _, known := table[key]; n >= fullAt && !known {
			key = wire.Rest
		}
	}
	return key
}

// entryRate is what a name must send to join a crowded table of n buckets. It
// doubles as the table fills, so no flood of lighter names shuts a heavy one out.
func entryRate(n int) float64 { return math.Ldexp(heavyRate, 2*(n-crowdedAt)/wire.MaxBuckets) }

// earlyTime returns when totals should next go out, if they should not wait.
func (s *stream) earlyTime(now time.Duration) (time.Duration, bool) {
	switch {
	case s.moved:
		return max(now, s.sent+earlyGap, s.early.Ready(earlyCredit)), true
	case s.prompted:
		return max(now, s.prompts+promptGap), true
	}
	return 0, false
}

// closeInterval forgets silent clients and the buckets that nobody reports.
func (s *stream) closeInterval(now time.Duration) {
	s.nextRegular = pace.NextBeat(now, s.key.zone+s.key.service)
	for from, sh := range s.shares {
		if now-sh.heard > pace.Hold {
			s.withdraw(from)
		}
	}
	s.buckets = slices.DeleteFunc(s.buckets, func(b *bucket) bool {
		b.arrived, b.arriving = b.arriving, wire.Counts{}
		if b.polled != nil && now-b.poll.change.at > pace.Hold {
			b.polled = nil // samples have stopped coming
		}
		if b.holders == 0 {
			delete(s.byKey, b.key)
		}
		return b.holders == 0
	})
}
