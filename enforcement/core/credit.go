package core

import (
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// A grant is one client's part of an allowance.
type grant struct {
	// rate and capacity are those of its credit. peak, unless it is 0, is the most
	// that it may pass in any second.
	rate, capacity, peak float64
	// byRatio means that the client sees too few requests for a share. It drops by
	// the allowance's ratio, and credit only caps a burst.
	byRatio bool
}

// A standing is what a client knows of its place in the fleet.
type standing struct {
	// told is what it had reported when the allowance's demand was summed, so that
	// the shares of all clients add up to one.
	told demand
	// even is one over the number of clients, and lastShare its share of late.
	even, lastShare float64
	cost            float64
	// uneven means that its traffic comes in bursts, or has just changed.
	uneven bool
	// inDebt keeps a client on credit, or a ratio would let it off what it owes.
	inDebt bool
}

// grantOf divides an allowance. Each client gets the same fraction of its demand,
// and an even part of what is left over.
func grantOf(a *wire.Allowance, s standing) grant {
	dense := a.Demand > 0 && s.told.rate >= denseRequests*s.cost
	usual := max(min(s.told.rate, s.told.lastSecond), min(a.Demand, a.Rate)*s.even) * a.Pass
	byChance := usual + pace.Noise(usual, s.cost)
	if a.Over() && !dense && !s.inDebt {
		return grant{rate: byChance, capacity: byChance, byRatio: true}
	}

	own, spare := 0.0, max(0, a.Rate-a.Demand)
	if a.Demand > 0 {
		own = min(s.told.rate, a.Demand) * min(1, a.Rate/a.Demand)
	}
	// The next burst may come where the last did.
	g := grant{rate: own + spare*s.even, capacity: own + spare*max(s.even, s.lastShare)}
	if a.Over() {
		g.capacity = max(g.capacity, 2*s.cost)
	} else if a.Demand > 0 {
		g.capacity = max(g.capacity, min(byChance, fewRequests*s.cost))
	}
	if dense && s.uneven && s.told.lastSecond < 2*g.capacity {
		// Callers that back off offer little more than they get. They leave credit
		// unspent and then all come back at once, so more is saved, and let out slowly.
		g.capacity, g.peak = g.capacity+g.rate, peakSecond*g.capacity+s.cost
	}
	return g
}

// A shareMean averages a client's share over the time that its group is cut.
type shareMean struct {
	share, seconds float64
	at             time.Duration
}

func (m *shareMean) add(now time.Duration, share float64) {
	if elapsed := (now - m.at).Seconds(); elapsed > 0 {
		m.seconds = min(m.seconds+elapsed, shareMemory.Seconds())
		m.share += (share - m.share) * min(1, elapsed/m.seconds)
	}
}

// allow gives the gate its part of an allowance, or ends its credit if a is nil.
func (g *gate) allow(l *timeline, now time.Duration, a *wire.Allowance, told demand, clients int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	was, wasByRatio := g.allowance, g.byRatio
	if a == nil && was == nil {
		return
	}
	g.refill(now, 0)
	defer g.publish()
	if was.Over() && !wasByRatio && was.Rate > 0 {
		g.shares.add(now, min(1, g.credit.rate/was.Rate))
	}
	g.allowance, g.shares.at = a, now
	if a == nil {
		g.shares, g.peak, g.byRatio = shareMean{}, 0, false
		return
	}

	if clients == 1 && g.budget == nil {
		// The only client's ceiling is the central bucket itself.
		g.credit, g.peak, g.byRatio = g.ceiling, 0, false
		return
	}
	next := grantOf(a, standing{
		told: told, even: 1 / float64(clients), lastShare: g.shares.share,
		cost: g.cost, inDebt: was != nil && !wasByRatio && g.credit.tokens < 0,
		uneven: g.history.bursty(l) || g.history.changed > l.tick-looks,
	})
	tokens := g.credit.tokens
	if was == nil {
		tokens = next.capacity
	}
	// afterPassing is what is left of a first second, if the last counts against it.
	afterPassing := func(passed float64) float64 { return max(next.rate-passed, -next.rate*firstDebt.Seconds()) }
	// A part of a request keeps clients with small shares from all earning one together.
	fraction := g.cost * float64(evenDraw(g.firstDraw, g.offered())) / everyDraw
	switch {
	case !a.Over() || next.byRatio:
	case was == nil:
		tokens = afterPassing(g.history.lastSecond(l)) + fraction
	case wasByRatio:
		tokens = fraction
	case was.Over():
		// Its demand rose some time before its share could.
		tokens += max(0, next.rate-g.credit.rate*(1+driftShare)) * shareDelay.Seconds()
	case !g.history.bursty(l):
		tokens = min(tokens, max(0, afterPassing(g.passedInASecond(l)))+fraction)
	}
	g.credit, g.peak, g.byRatio = tokenBucket{next.rate, next.capacity, min(tokens, next.capacity)}, next.peak, next.byRatio
}
