package controller

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// A replica is left for one that hears this many times as many clients.
const betterHearing = 1.1

// A zone is one service's traffic in one zone.
type zone struct {
	name schema.Zone
	own  bool // this controller sends its ratios

	sources []*source
	byKey   map[wire.Key]*flow
	flows   []*flow
	vacated bool // some flow may have lost its last reading
	clients int

	bySignature map[string]*cohort
	cohorts     []*cohort
	probes      []*cohort // one for each of the service's probe keys

	outbox
}

// A source is the latest totals of one aggregator.
type source struct {
	name     string
	seq      uint64
	heard    time.Duration
	shards   uint64
	clients  int
	followed bool
	readings []reading
}

type reading struct {
	flow                       *flow
	cohort                     *cohort // the flow's, so that a pass need not visit the flow
	rate, lastSecond, variance float32
}

// A flow is one bucket in one zone.
type flow struct {
	key    wire.Key
	cohort *cohort
	// holders counts the readings of it, and bytes is what its names take in JSON.
	holders, bytes int32
}

// traffic is an offered rate, with what is needed to judge it.
type traffic struct{ rate, lastSecond, variance float64 }

func (t *traffic) add(d traffic, share float64) {
	t.rate += d.rate * share
	t.lastSecond += d.lastSecond * share
	t.variance += d.variance * share * share
}

func (z *zone) source(name string) *source {
	for _, src := range z.sources {
		if src.name == name {
			return src
		}
	}
	return nil
}

func (z *zone) hasRoom(name string) bool { return len(z.sources) < maxSources || z.source(name) != nil }

// receive keeps t unless its source has already said something newer. Every
// replica's totals are kept, so that turning to another takes no time.
func (z *zone) receive(now time.Duration, s *service, t *wire.Totals) bool {
	src := z.source(t.Stamp.Source)
	if src == nil {
		src = &source{name: t.Stamp.Source}
		z.sources = append(z.sources, src)
	} else if t.Stamp.Seq <= src.seq {
		return false
	}
	src.seq, src.heard, src.shards, src.clients = t.Stamp.Seq, now, t.Shards, int(t.Clients)
	z.prompted = z.prompted || t.WantsRatios

	// Aggregators keep their order, so most readings stay with their flow.
	kept := min(len(src.readings), len(t.Buckets))
	z.release(src.readings[kept:])
	src.readings = slices.Grow(src.readings[:kept], len(t.Buckets)-kept)[:len(t.Buckets)]
	for i, b := range t.Buckets {
		r := &src.readings[i]
		if key := (wire.Key{Caller: b.Caller, Procedure: b.Procedure}); i >= kept || r.flow.key != key {
			if i < kept {
				z.release(src.readings[i : i+1])
			}
			r.flow = z.hold(s, key)
			r.cohort = r.flow.cohort
		}
		r.rate, r.lastSecond, r.variance = b.Rate, b.LastSecond, b.Variance
	}
	return true
}

func (z *zone) hold(s *service, key wire.Key) *flow {
	f := z.byKey[key]
	if f == nil {
		f = &flow{key: key, bytes: int32(keyBytes(key))}
		z.byKey[key] = f
		z.flows = append(z.flows, f)
		s.enrol(z, f)
	}
	f.holders++
	return f
}

func (z *zone) release(readings []reading) {
	for _, r := range readings {
		r.flow.holders--
		z.vacated = true
	}
	clear(readings)
}

// refresh sets each cohort's traffic from the sources that are followed, and
// reports whether any cohort has ended.
func (z *zone) refresh(now time.Duration) (ended bool) {
	z.sources = slices.DeleteFunc(z.sources, func(src *source) bool {
		silent := now-src.heard > pace.Hold
		if silent {
			z.release(src.readings)
		}
		return silent
	})
	if z.vacated {
		z.vacated = false
		z.flows = slices.DeleteFunc(z.flows, func(f *flow) bool {
			if f.holders == 0 {
				delete(z.byKey, f.key)
				f.cohort.flows--
			}
			return f.holders == 0
		})
	}
	if len(z.sources) == 0 {
		z.releaseProbes()
	}
	ended = z.clearCohorts()
	z.follow(now)
	z.clients = 0
	for _, src := range z.sources {
		if !src.followed {
			continue
		}
		z.clients += src.clients
		// The last second's count has moved toward the rate since the totals left.
		age := min(1, (now - src.heard).Seconds())
		for _, r := range src.readings {
			rate, last := float64(r.rate), float64(r.lastSecond)
			r.cohort.add(traffic{rate, last + (rate-last)*age, float64(r.variance)}, 1)
		}
	}
	return ended
}

// follow picks sources whose shards do not overlap, so that nothing is counted
// twice. While a zone is being split another way, either the wide or the narrow
// sources may be incomplete, so it takes whichever hear more clients.
func (z *zone) follow(now time.Duration) {
	const wideFirst, narrowFirst = -1, 1
	if len(z.sources) > 1 {
		if narrow := z.rank(now, narrowFirst); z.rank(now, wideFirst) < narrow {
			z.rank(now, narrowFirst)
		}
	}
	for src, taken := range z.disjoint {
		src.followed = taken
	}
}

// rank puts the best sources first, and returns how well that choice would hear.
func (z *zone) rank(now time.Duration, widthOrder int) (hearing float64) {
	silence := func(src *source) time.Duration { return max(now-src.heard, pace.Silence) }
	slices.SortStableFunc(z.sources, func(a, b *source) int {
		return cmp.Or(
			cmp.Compare(silence(a), silence(b)),
			widthOrder*cmp.Compare(bits.OnesCount64(a.shards), bits.OnesCount64(b.shards)),
			cmp.Compare(b.hearing(), a.hearing()))
	})
	for src, taken := range z.disjoint {
		if taken && silence(src) == pace.Silence {
			hearing += src.hearing()
		}
	}
	return hearing
}

// disjoint yields each source, and whether it is clear of those taken before it.
func (z *zone) disjoint(yield func(src *source, taken bool) bool) {
	var covered uint64
	for _, src := range z.sources {
		taken := src.shards&covered == 0
		if taken {
			covered |= src.shards
		}
		if !yield(src, taken) {
			return
		}
	}
}

func (src *source) hearing() float64 {
	if src.followed {
		return (float64(src.clients) + 0.5) * betterHearing
	}
	return float64(src.clients)
}
