package rlqs

import (
	"math"
	"time"
)

// A spread lets a count out evenly over a period, so that the loop sees the
// rate at which the requests came, and not the moment of their report.
type spread struct {
	total, taken uint64
	from, period time.Duration
	// phase, from 0 to 1, keeps a report's many small counts from all falling
	// due together.
	phase float64
}

func (s *spread) left() uint64 { return s.total - s.taken }

// add starts a new period, for n and whatever is left of the last.
func (s *spread) add(n uint64, now, period time.Duration, phase float64) {
	*s = spread{total: s.left() + n, from: now, period: period, phase: phase}
}

// take returns what has fallen due.
func (s *spread) take(now time.Duration) uint32 {
	if s.left() == 0 {
		return 0
	}
	due := min(s.total, uint64(float64(s.total)*float64(now-s.from)/float64(s.period)+s.phase))
	n := min(due-s.taken, math.MaxUint32)
	s.taken += n
	return uint32(n)
}

func (s *spread) rate() float64 { return float64(s.total) / s.period.Seconds() }
