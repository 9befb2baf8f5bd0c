package core

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// A service may send a few early reports at once and two a second from then on.
// The last of its credit is kept for a surge, so that chatter cannot delay one.
const (
	earlyCost   = 500 * time.Millisecond
	earlyCredit = 4 * earlyCost
	surgeCredit = 6 * earlyCost
	surgeFactor = 2
)

type service struct {
	name    string
	folder  atomic.Pointer[wire.Folder]
	used    [wire.Levels]atomic.Int32
	crowded [wire.Levels]atomic.Bool // a name was turned away since the last sweep

	buckets      []*bucket // the first is wire.Rest
	policy       *policy
	born, active time.Duration

	pinned, subscribed, evicted bool

	// The sum shows a change that is spread too thinly for any bucket to show.
	offered uint64
	trend   trend
	early   pace.Allowance
}

// look reads the counters, and reports whether a rate has moved since it was
// last reported.
func (s *service) look(line *timeline) bool {
	watched := s.policy == nil || s.policy.earlyGap > 0
	moved, busy, sum := false, 0, 0.0
	for _, b := range s.buckets {
		b.read()
		if fresh := b.total.Offered - b.trend.latest; fresh > 0 {
			s.offered += fresh
			b.active, s.active = line.now(), line.now()
		}
		if !b.trend.record(line, b.total.Offered) || !watched {
			continue
		}
		busy++
		b.trend.detect(line)
		rate, _ := b.trend.rate(line)
		sum += rate
		moved = moved || b.trend.moved(line)
	}
	if s.trend.record(line, s.offered); busy < 2 {
		return moved
	}
	s.trend.detect(line)
	if rate, window := s.trend.rate(line); s.trend.young(line) && pace.Apart(rate, sum, minChange) &&
		math.Abs(pace.Deviations(rate*window, sum*window)) > envelopeDeviations {
		for _, b := range s.buckets {
			if !b.trend.young(line) {
				b.trend.change = s.trend.change
			}
		}
	}
	return moved || s.trend.moved(line)
}

// mayReportEarly spends from the allowance. In a large zone the controller
// widens the gap, and each client keeps to looks of its own, so that the zone's
// early reports arrive at a bounded rate.
func (s *service) mayReportEarly(line *timeline, phase uint64) bool {
	if s.policy == nil || s.policy.earlyGap <= 0 {
		return false
	}
	if every := uint64(max(1, s.policy.earlyGap/pace.Look)); (uint64(line.tick)+phase)%every != 0 {
		return false
	}
	credit := earlyCredit
	if s.bucketRates(line) > surgeFactor*s.toldRates() {
		credit = surgeCredit
	}
	if line.now() < s.early.Ready(credit) {
		return false
	}
	s.early.Spend(line.now(), earlyCost)
	return true
}

func (s *service) bucketRates(line *timeline) (sum float64) {
	for _, b := range s.buckets {
		rate, _ := b.trend.rate(line)
		sum += rate
	}
	return sum
}

func (s *service) toldRates() (sum float64) {
	for _, b := range s.buckets {
		sum += b.trend.toldRate
	}
	return sum
}
