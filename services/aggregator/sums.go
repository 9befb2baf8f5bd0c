package aggregator

import (
	"time"

	"github.com/grl/grl/schema/wire"
)

// sums are a bucket's figures in thousandths. Whole numbers let a client's old
// share be taken out exactly, however long the process has run.
type sums struct {
	rate, variance int64
	// Between reports, a client's last-second count moves toward its rate along
	// origin + slope × the time in ms. Lines add up, so the sum can be read at
	// any moment without visiting the clients. Overflow cancels out.
	origin, slope int64
}

func newSums(now time.Duration, b *wire.BucketReport) sums {
	rate, last := float64(b.Rate), float64(b.LastSecond)
	if b.WindowMs == 0 {
		return sumsAt(now, rate, last, rate)
	}
	// A short window with few requests is no proof of a low rate.
	return sumsAt(now, rate, last, max(rate, last)*1000/float64(b.WindowMs))
}

func sumsAt(now time.Duration, rate, lastSecond, variance float64) sums {
	r, last := int64(rate*1000), int64(lastSecond*1000)
	return sums{rate: r, variance: int64(variance * 1000), origin: last*1000 - (r-last)*now.Milliseconds(), slope: r - last}
}

func (s *sums) add(d sums) {
	*s = sums{s.rate + d.rate, s.variance + d.variance, s.origin + d.origin, s.slope + d.slope}
}

func (s *sums) remove(d sums) {
	*s = sums{s.rate - d.rate, s.variance - d.variance, s.origin - d.origin, s.slope - d.slope}
}

func (s *sums) perSecond() float64 { return max(0, float64(s.rate)/1e3) }

func (s *sums) lastSecond(now time.Duration) float64 {
	return max(0, float64(s.origin+s.slope*now.Milliseconds())/1e6)
}
