package controller

import (
	"math"
	"slices"
	"time"
)

const (
	// Dropping starts when the rate is over the limit by a margin for noise, or
	// has been over it for sustained. It goes on while the rate is over. The
	// margin is onsetDeviations, but at most onsetShare of the limit, since a
	// small limit would otherwise let whole bursts through.
	onsetDeviations = 3
	onsetShare      = 0.2
	sustained       = 3 * time.Second

	// A budget or a group with no flow is forgotten after this.
	groupIdle = 10 * time.Second
	// Under fair shedding a caller gets a share of its own once it sends this
	// rate, or is still there after this time. Until then it shares the common
	// one, so that one-off names neither slip through nor dilute real callers.
	establishedRate  = 5
	establishedAfter = 4 * time.Second
)

// A budget is one sum that a rule limits.
type budget struct {
	key      budgetKey
	byKey    map[groupKey]*group
	tiers    [][]*group // each starts with its common group
	estimate estimate   // of the whole, where there are several groups

	cutting   bool
	over      bool
	overSince time.Duration
}

// A groupKey with no caller is a tier's common group.
type groupKey struct {
	tier   int
	caller string
}

// A group is the flows of a budget that get the same ratio.
type group struct {
	key      groupKey
	id       uint64  // unique in the service, once it is in a cohort
	arriving traffic // what the narrower rules let through
	offered  float64 // the rate before them
	inUse    bool    // some flow is in it
	estimate estimate

	born, used  time.Duration
	established bool
	distinct    bool // it needs a pattern of its own

	demand float64
	pass   float64
	told   float64 // pass, when ratios were last sent

	// The same, if a shadow rule were switched on.
	supposedRate, supposedPass float64
}

func newBudget(key budgetKey, tiers int) *budget {
	b := &budget{key: key, byKey: map[groupKey]*group{}, tiers: make([][]*group, tiers)}
	for tier := range tiers {
		b.group(groupKey{tier: tier}).established = true
	}
	return b
}

func (b *budget) group(key groupKey) *group {
	g := b.byKey[key]
	if g == nil {
		g = &group{key: key, pass: 1, told: 1, born: -1}
		b.byKey[key] = g
		b.tiers[key.tier] = append(b.tiers[key.tier], g)
	}
	return g
}

// existing returns the group that a new flow would join, without adding one.
func (b *budget) existing(key groupKey) *group {
	if g := b.byKey[key]; g != nil {
		return g
	}
	return b.tiers[key.tier][0]
}

func (b *budget) groups(yield func(*group) bool) {
	for _, tier := range b.tiers {
		for _, g := range tier {
			if !yield(g) {
				return
			}
		}
	}
}

// tidy clears the last pass's sums, forgets idle groups, and reports whether
// the whole budget is idle.
func (b *budget) tidy(now time.Duration) (idle bool) {
	idle = true
	for i, tier := range b.tiers {
		b.tiers[i] = slices.DeleteFunc(tier, func(g *group) bool {
			if g.born < 0 {
				g.born, g.used = now, now
			}
			if g.inUse {
				g.used = now
			}
			g.arriving, g.offered, g.inUse = traffic{}, 0, false
			unused := now-g.used > groupIdle
			idle = idle && unused
			if unused && g.key.caller != "" {
				delete(b.byKey, g.key)
				return true
			}
			return false
		})
	}
	return idle
}

// settle sets each group's pass from what is arriving. If only the whole-second
// test is holding back drops, it returns how soon that should be met.
func (b *budget) settle(now time.Duration, limit float64) (recheck time.Duration) {
	whole, estimate := b.observe(now)
	rate := estimate.long.rate
	if over := rate > limit; over != b.over {
		b.over, b.overSince = over, now
	}
	clear := rate-min(onsetDeviations*estimate.noise(), onsetShare*limit) > limit || now-b.overSince >= sustained
	b.cutting = limit == 0 || b.over && (b.cutting || clear && whole.lastSecond > limit)
	if !b.cutting {
		for g := range b.groups {
			g.pass = 1
		}
		if b.over && clear {
			return untilOver(whole, limit)
		}
		return 0
	}
	b.share(limit, func(g *group) float64 { return g.demand }, func(g *group, pass, allowance float64) {
		// A group too is judged by a whole second before it is first cut.
		if g.pass == 1 && pass < 1 && allowance > 0 && g.arriving.lastSecond <= allowance {
			if wait := untilOver(g.arriving, allowance); wait > 0 && (recheck == 0 || wait < recheck) {
				recheck = wait
			}
			return
		}
		g.pass = pass
	})
	for g := range b.groups {
		if !g.established {
			g.pass = b.tiers[g.key.tier][0].pass
		}
	}
	return recheck
}

// untilOver returns when the last second's count will pass limit, or 0 if never.
func untilOver(t traffic, limit float64) time.Duration {
	if t.rate <= limit {
		return 0
	}
	return time.Duration((limit-t.lastSecond)/(t.rate-t.lastSecond)*float64(time.Second)) + time.Millisecond
}

// observe updates the estimates, and returns the budget's traffic and estimate.
func (b *budget) observe(now time.Duration) (whole traffic, _ *estimate) {
	for g := range b.groups {
		whole.add(g.arriving, 1)
		g.established = g.established || g.arriving.rate >= establishedRate ||
			g.offered > 0 && now-g.born >= establishedAfter
		if !g.established {
			b.tiers[g.key.tier][0].arriving.add(g.arriving, 1)
		}
	}
	sum := 0.0
	for g := range b.groups {
		if g.demand = 0; g.established {
			g.estimate.observe(now, g.arriving)
			g.demand = g.estimate.long.rate
			sum += g.demand
		}
	}
	if len(b.byKey) == 1 {
		b.estimate = b.tiers[0][0].estimate
		return whole, &b.estimate
	}
	// The whole shows a change sooner than its light parts do, so it sets the scale.
	if b.estimate.observe(now, whole); sum > 0 {
		for g := range b.groups {
			g.demand *= b.estimate.long.rate / sum
		}
	}
	return whole, &b.estimate
}

// suppose sets each group's supposedPass, as if supposedRate were arriving. It
// reports whether that would cut a group that is now left whole.
func (b *budget) suppose(limit float64) (newCut bool) {
	for g := range b.groups {
		if !g.established {
			b.tiers[g.key.tier][0].supposedRate += g.supposedRate
		}
	}
	grew := false
	for g := range b.groups {
		grew = grew || g.supposedRate > g.arriving.rate*(1+1e-9)
	}
	demand := func(g *group) float64 {
		switch {
		case !g.established:
			return 0
		case g.arriving.rate == 0:
			return g.demand + g.supposedRate
		}
		return g.demand * g.supposedRate / g.arriving.rate
	}
	b.share(limit, demand, func(g *group, pass, _ float64) { g.supposedPass = pass })
	for g := range b.groups {
		if g.pass == 1 && !grew {
			g.supposedPass = 1
		} else if !g.established {
			g.supposedPass = b.tiers[g.key.tier][0].supposedPass
		}
		newCut = newCut || g.pass == 1 && g.supposedPass < 1
	}
	return newCut
}

// share gives the limit to the tiers in order, and within a tier by max-min
// fairness. It calls set for each established group.
func (b *budget) share(limit float64, demand func(*group) float64, set func(g *group, pass, allowance float64)) {
	left := limit
	var room [8]float64
	for _, tier := range b.tiers {
		demands, total := room[:0], 0.0
		for _, g := range tier {
			if d := demand(g); d > 0 {
				demands = append(demands, d)
				total += d
			}
		}
		level := waterLevel(demands, left)
		left = max(0, left-total)
		for _, g := range tier {
			if !g.established {
				continue
			}
			// A group with no traffic stands for a newcomer, which sends at least one.
			d := demand(g)
			if d == 0 {
				d = 1
			}
			set(g, min(1, level/d), level)
		}
	}
}

// waterLevel returns the cap on each demand under which they sum to capacity,
// or +Inf if they fit as they are. It sorts demands.
func waterLevel(demands []float64, capacity float64) float64 {
	if capacity <= 0 {
		return 0
	}
	slices.Sort(demands)
	for i, d := range demands {
		if level := capacity / float64(len(demands)-i); d > level {
			return level
		}
		capacity -= d
	}
	return math.Inf(1)
}
