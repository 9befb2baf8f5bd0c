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
	rate, last := int64(float64(b.Rate)*1000), int64(float64(b.LastSecond)*1000)
	s := sums{rate: rate, variance: rate, slope: rate - last}
	if b.WindowMs != 0 {
		// A short window with few requests is no proof of a low rate.
		s.variance = max(rate, last) * 1000 / int64(b.WindowMs)
	}
	s.origin = last*1000 - s.slope*now.Milliseconds()
	return s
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
