package replay

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/grl/grl/schema/wire"
)

// An Interval is a count that covers one second or more.
type Interval struct {
	Start time.Time
	// Seconds is at least 1.
	Seconds int64
	Count
	// LeadIn marks traffic that warms the fleet up, and is not reported.
	LeadIn bool
}

// Intervals is a Source that spreads each count evenly over its seconds.
type Intervals struct {
	// All yields the intervals in order of their starts. They may overlap.
	All iter.Seq2[Interval, error]
	// Silent means that time between intervals had no traffic. Otherwise it is a gap in the data.
	Silent bool
	// From and To, if set, select a part. To is not included.
	From, To time.Time
}

// Seconds implements [Source].
func (s Intervals) Seconds(ctx context.Context) iter.Seq2[Second, error] {
	return func(yield func(Second, error) bool) {
		if err := s.read(ctx, func(second Second) bool { return yield(second, nil) }); err != nil {
			yield(Second{}, err)
		}
	}
}

func (s Intervals) read(ctx context.Context, yield func(Second) bool) error {
	sp := spreader{part: span{s.From, s.To}, yield: yield}
	if err := sp.part.check(); err != nil {
		return err
	}
	begun := false
	for in, err := range s.All {
		if err != nil {
			return err
		} else if err := ctx.Err(); err != nil {
			return err
		}
		start := in.Start.Unix()
		switch {
		case in.Seconds < 1 || begun && start < sp.next:
			return errors.New("intervals must come in order of time, and last a second or more")
		case in.Dropped > in.Offered || in.ShadowDropped > in.Offered-in.Dropped:
			return errors.New("an interval has more drops than requests")
		case begun && start > sp.next && !sp.playUntil(start, s.Silent), sp.part.tooLate(in.Start):
			return nil
		}
		begun, sp.next = true, start
		sp.open(in)
	}
	sp.playUntil(math.MaxInt64, false)
	return nil
}

// A spreader holds the intervals that cover its next second.
type spreader struct {
	part   span
	yield  func(Second) bool
	next   int64
	active []spread
}

type spread struct {
	Interval
	// phase keeps thin intervals from all putting their requests in one second.
	phase uint64
}

func (sp *spreader) open(in Interval) {
	_, fraction := math.Modf(0.5 + float64(len(sp.active))*math.Phi)
	sp.active = append(sp.active, spread{in, uint64(fraction * float64(in.Seconds))})
}

// playUntil yields the seconds before end, and reports whether more are wanted.
func (sp *spreader) playUntil(end int64, silent bool) bool {
	for sp.next = max(sp.next, min(end, sp.part.from.Add(-leadIn).Unix())); sp.next < end; sp.next++ {
		sp.active = slices.DeleteFunc(sp.active, func(s spread) bool { return s.Start.Unix()+s.Seconds <= sp.next })
		if len(sp.active) == 0 && !silent {
			break
		}
		second := Second{Time: time.Unix(sp.next, 0).UTC()}
		second.LeadIn = sp.part.leadsIn(second.Time)
		for i := range sp.active {
			second.LeadIn = second.LeadIn || sp.active[i].LeadIn
			if c := sp.active[i].at(sp.next); c.Offered > 0 {
				second.Counts = append(second.Counts, c)
			}
		}
		if sp.part.tooLate(second.Time) || !sp.yield(second) {
			return false
		}
	}
	sp.active = slices.DeleteFunc(sp.active, func(s spread) bool { return s.Start.Unix()+s.Seconds <= end })
	return true
}

// at returns a second's part.
func (s *spread) at(second int64) Count {
	elapsed, length := uint64(second-s.Start.Unix()), uint64(s.Seconds)
	part := portion(s.counts(), share(s.Offered, elapsed, length, s.phase), share(s.Offered, elapsed+1, length, s.phase))
	c := s.Count
	c.Offered, c.Dropped, c.ShadowDropped = part.Offered, part.Dropped, part.ShadowDropped
	return c
}

// portion returns the counts of the requests numbered from up to to, with the drops
// spaced evenly. Portions add up exactly, and none drops more than it offers.
func portion(whole wire.Counts, from, to uint64) wire.Counts {
	first := func(n uint64) wire.Counts {
		dropped := share(whole.Dropped, n, whole.Offered, 0)
		return wire.Counts{Offered: n, Dropped: dropped, ShadowDropped: share(whole.ShadowDropped, n-dropped, whole.Admitted(), 0)}
	}
	return first(to).Minus(first(from))
}

// share returns (n*part + phase) / whole. Part is at most whole, and phase is less.
func share(n, part, whole, phase uint64) uint64 {
	if whole == 0 {
		return 0
	}
	hi, lo := bits.Mul64(n, part)
	lo, carry := bits.Add64(lo, phase, 0)
	quotient, _ := bits.Div64(hi+carry, lo, whole)
	return quotient
}
