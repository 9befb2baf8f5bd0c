package controller

import (
	"math"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// traffic is what is offered to a group or a budget.
type traffic struct {
	rate, lastSecond, recent float64
	// freshRate is the part of rate that was just reported.
	freshRate float64
	// proven is the part of recent that surely fell within one second.
	proven float64
	// unreported is how many have been offered since their clients last reported.
	unreported float64
	cost       float64 // the largest
}

// trafficOf reads a group's count from totals of the given age.
func trafficOf(c *wire.GroupCount, age time.Duration) traffic {
	t := traffic{rate: float64(c.Rate), lastSecond: float64(c.LastSecond), recent: float64(c.Recent), cost: float64(c.Cost)}
	if age <= pace.Interval-pace.Recent-pace.Fresh {
		t.proven = float64(c.FreshRecent)
	}
	// Each region asks its own clients, at moments of its own.
	if age <= askGap {
		t.freshRate = float64(c.FreshRate)
	}
	if age <= pace.Silence {
		t.unreported = t.rate * (float64(c.Age) + age.Seconds())
	}
	return t
}

func (t *traffic) add(d traffic) {
	*t = traffic{
		t.rate + d.rate, t.lastSecond + d.lastSecond, t.recent + d.recent, t.freshRate + d.freshRate,
		t.proven + d.proven, t.unreported + d.unreported, max(t.cost, d.cost),
	}
}

// sustained is the rate that both the last second and the present bear out.
func (t *traffic) sustained() float64 { return min(t.rate, t.lastSecond) }

// A confirmer keeps traffic that has moved from being counted twice: at a client
// that has died, and at the one that took it over.
type confirmer struct {
	sure          float64
	begun, rising bool
	since, seenAt time.Duration
}

// confirm returns as much of the rate as can be believed.
func (c *confirmer) confirm(now time.Duration, t traffic) float64 {
	if !c.begun {
		c.begun, c.sure = true, t.rate // a new controller must not lift a limit
	}
	c.sure = min(max(c.sure, t.freshRate), t.rate)
	if c.rising && now-c.since >= confirmAfter {
		c.sure = t.rate
	}
	if t.rate > c.sure*(1+sureRise)+pace.Noise(c.sure, t.cost) {
		if !c.rising {
			c.rising, c.since = true, now
		}
		return c.sure
	}
	// Not at every evaluation, or a rise could creep in by small steps.
	if c.rising || now-c.seenAt >= pace.Interval {
		c.sure, c.seenAt, c.rising = t.rate, now, false
	}
	return t.rate
}

// A mean averages a rate since it last changed, so that a low one is not
// mistaken for its noise.
type mean struct {
	rate, seconds float64
	at            time.Duration
}

// add takes a reading, and starts over from one that chance does not explain.
func (m *mean) add(now time.Duration, rate, cost float64) {
	elapsed := (now - m.at).Seconds()
	m.at = now
	// A mean of no time yet has nothing to weigh against the reading.
	if m.seconds+elapsed == 0 || math.Abs(rate-m.rate) > pace.Noise(m.rate, cost) {
		m.rate, m.seconds = rate, 0
		return
	}
	m.seconds = min(m.seconds+elapsed, meanRequests*cost/max(m.rate, 1), longestMean.Seconds())
	if elapsed > 0 {
		m.rate += (rate - m.rate) * min(1, elapsed/m.seconds)
	}
}
