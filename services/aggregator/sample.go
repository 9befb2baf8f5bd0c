package aggregator

import (
	"math"
	"time"

	"github.com/grl/grl/schema/wire"
)

// In a large zone clients cannot all report a change at once, and each may see too
// little of it to know. But their regular reports come at random moments, so the
// latest are a fair sample of the zone.
type sample struct{ lastSecond, recent, instantRate moments }

func (s *sample) add(c *wire.GroupCount) {
	s.lastSecond.add(float64(c.LastSecond))
	s.recent.add(float64(c.Recent))
	s.instantRate.add(float64(c.InstantRate))
}

// A poll is the size of a sample: so many reports, of so many clients, of which at
// least so many are alive.
type poll struct{ reports, clients, alive float64 }

type moments struct{ sum, squares float64 }

func (m *moments) add(x float64) { m.sum, m.squares = m.sum+x, m.squares+x*x }

// scale returns the sum over all clients that n reports suggest, and how far off
// it may be. The error is the sample's own, so a few busy clients prove nothing.
func (m *moments) scale(n, clients float64) (sum, margin float64) {
	mean := m.sum / n
	return clients * mean, clients * sampleErrors * math.Sqrt(max(0, m.squares/n-mean*mean)/n)
}

// An estimate stands in for a group's sums until every client has been heard again.
type estimate struct {
	rate, lastSecond, recent float64
	at, until                time.Duration
}

// estimate returns the zero estimate unless the sample shows that lastSecond, the
// sum of all clients' latest reports, is out of date. squares is that of their squares.
func (s *sample) estimate(now time.Duration, size poll, lastSecond, squares float64) (e estimate) {
	sampled, margin := s.lastSecond.scale(size.reports, size.clients)
	if math.Abs(sampled-lastSecond) <= margin+earlyChange*lastSecond || margin > sampled/2 {
		return e
	}
	// A sample that misses a few busy clients is low, and its own error does not show it.
	mean := lastSecond / size.clients
	missed := size.clients * sampleErrors * math.Sqrt(max(0, squares/size.clients-mean*mean)/size.reports)
	if sampled < lastSecond && lastSecond-sampled <= missed {
		return e
	}
	e.lastSecond, e.at, e.until = sampled, now, now+sampleLife
	e.rate, _ = s.instantRate.scale(size.reports, size.clients)
	recent, margin := s.recent.scale(size.reports, size.alive)
	e.recent = max(0, recent-margin)
	return e
}
