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
const switchMargin = 1.1

// A zone is one service's traffic in one zone.
type zone struct {
	name schema.Zone
	own  bool // this controller sends its ratios

	sources []*source
	clients int
	outbox
}

// A source is the latest totals of one aggregator.
type source struct {
	totals   *wire.Totals
	heard    time.Duration
	followed bool
}

func (z *zone) source(name string) *source {
	for _, src := range z.sources {
		if src.totals.Stamp.Source == name {
			return src
		}
	}
	return nil
}

func (z *zone) hasRoom(name string) bool { return len(z.sources) < maxSources || z.source(name) != nil }

// receive keeps t unless its source has already said something newer. Every
// replica's totals are kept, so that turning to another takes no time.
func (z *zone) receive(now time.Duration, t *wire.Totals) bool {
	src := z.source(t.Stamp.Source)
	if src == nil {
		src = new(source)
		z.sources = append(z.sources, src)
	} else if t.Stamp.Seq <= src.totals.Stamp.Seq {
		return false
	}
	src.totals, src.heard = t, now
	z.prompted = z.prompted || t.WantsRatios
	return true
}

// refresh forgets silent sources, and chooses among the rest.
func (z *zone) refresh(now time.Duration) {
	z.sources = slices.DeleteFunc(z.sources, func(src *source) bool { return now-src.heard > pace.Hold })
	z.follow(now)
	z.clients = 0
	for src := range z.followed {
		z.clients += int(src.totals.Clients)
	}
}

func (z *zone) followed(yield func(*source) bool) {
	for _, src := range z.sources {
		if src.followed && !yield(src) {
			return
		}
	}
}

// age returns the mean age of the totals that are followed.
func (z *zone) age(now time.Duration) (age time.Duration) {
	n := time.Duration(0)
	for src := range z.followed {
		age, n = age+now-src.heard, n+1
	}
	return age / max(n, 1)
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

// rank puts the best sources first, and returns the coverage of that choice.
func (z *zone) rank(now time.Duration, widthOrder int) (coverage float64) {
	silence := func(src *source) time.Duration { return max(now-src.heard, pace.Silence) }
	slices.SortStableFunc(z.sources, func(a, b *source) int {
		return cmp.Or(
			cmp.Compare(silence(a), silence(b)),
			widthOrder*cmp.Compare(bits.OnesCount64(a.totals.Shards), bits.OnesCount64(b.totals.Shards)),
			cmp.Compare(b.coverage(), a.coverage()))
	})
	for src, taken := range z.disjoint {
		if taken && silence(src) == pace.Silence {
			coverage += src.coverage()
		}
	}
	return coverage
}

// disjoint yields each source, and whether it is clear of those taken before it.
func (z *zone) disjoint(yield func(src *source, taken bool) bool) {
	var covered uint64
	for _, src := range z.sources {
		taken := src.totals.Shards&covered == 0
		if taken {
			covered |= src.totals.Shards
		}
		if !yield(src, taken) {
			return
		}
	}
}

// coverage is the clients that it hears, with a bias for the one that is followed.
func (src *source) coverage() float64 {
	if src.followed {
		return (float64(src.totals.Clients) + 0.5) * switchMargin
	}
	return float64(src.totals.Clients)
}
