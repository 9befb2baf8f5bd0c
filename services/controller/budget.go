package controller

import (
	"time"

	"github.com/grl/grl/schema/pace"
)

// A budget is one sum that a rule limits.
type budget struct {
	key   budgetKey
	byKey map[groupKey]*group
	tiers [][]*group // each starts with its common group

	// Since the last evaluation.
	spent   float64
	refused bool

	traffic
	bucket    tokenBucket
	confirmer confirmer
	mean      mean

	over bool
	// spared is the share of the limit that goes to groups that are not cut, and so
	// repay no debt.
	spared float64
	// beyondCeilings means that in this hold, the clients' ceilings were not enough.
	beyondCeilings bool
	// unsure means that fresher reports could start drops, or deepen them.
	unsure           bool
	wasOver, holdFor time.Duration
}

// A budgetKey tells apart the sums that one rule limits separately.
type budgetKey struct{ place, name string }

func newBudget(key budgetKey, tiers int, now time.Duration, limit float64) *budget {
	b := &budget{key: key, byKey: map[groupKey]*group{}, tiers: make([][]*group, tiers), wasOver: -longestHold}
	b.bucket = tokenBucket{level: limit, limit: limit, cost: 1, at: now, solvent: now}
	for tier := range tiers {
		b.group(groupKey{tier: tier}, now).established = true
	}
	return b
}

// settle decides whether the budget is over its limit, and sets each group's
// allowance. It returns how soon time alone may change that, or 0. tightened means
// that the limit has only just been set or lowered.
func (b *budget) settle(now time.Duration, limit float64, tightened bool) (recheck time.Duration) {
	if !b.held(now) {
		b.beyondCeilings = false
	}
	if b.over && b.bucket.shutFor() == 0 {
		b.bucket.forgive(now, b.spared)
	}
	b.sum(now)
	b.bucket.update(now, limit, b.spent, b.traffic)
	demand := b.confirmer.confirm(now, b.traffic)
	b.mean.add(now, demand, b.bucket.cost)

	shut := b.bucket.shutFor()
	// A mild overload takes seconds to empty a bucket, and whoever has just set a
	// limit on traffic that is already flowing must not wait for that.
	foundOver := tightened && min(b.mean.rate, b.lastSecond) > limit+b.bucket.noise()/2
	b.setOver(now, shut > 0 || foundOver || b.isOver(now))
	b.beyondCeilings = b.beyondCeilings || shut > 0 || foundOver || b.bucket.balance() < -b.bucket.cost || b.mean.rate > limit+b.bucket.noise()
	b.share(now, demand)
	b.spent, b.refused = 0, false

	b.unsure = b.over && b.confirmer.rising || !b.over && b.suspect(now)
	if b.confirmer.rising && b.rate > limit && shut == 0 {
		return max(b.confirmer.since+confirmAfter-now, 0)
	}
	return shut
}

// isOver keeps drops going while demand is over the limit, and starts them only
// on counts.
func (b *budget) isOver(now time.Duration) bool {
	limit := b.bucket.limit
	if b.mean.rate <= limit || b.lastSecond <= limit {
		return false
	}
	return b.over || b.proven > b.bucket.surelyOver() ||
		b.refused || // by a ceiling, or under another controller
		b.bucket.balance() < 0 && (b.held(now) || b.freshRate > limit+b.bucket.cost) ||
		b.bucket.debtLasts(now) // in a zone too large to ask
}

// suspect reports whether counts would prove an overload if they were all fresh.
func (b *budget) suspect(now time.Duration) bool {
	limit := b.bucket.limit
	// Clients are slow to notice a mild overload, so chance would set when drops begin.
	mild := b.rate > b.bucket.surelyOver() && b.rate < 2*limit && b.lastSecond > limit && !b.held(now)
	return mild || b.recent > b.bucket.surelyOver() ||
		b.sustained() > limit+b.bucket.cost && b.bucket.level < b.unreported*(1-limit/b.rate)
}

func (b *budget) setOver(now time.Duration, over bool) {
	if gap := now - b.wasOver; over && !b.over && gap > pace.Interval {
		b.holdFor = 0
		if gap < longestHold {
			b.holdFor = min(time.Duration(holdGaps*float64(gap)), longestHold)
		}
	}
	// Callers that back off offer little more than they get, so a hold also lasts
	// for as long as it is all that keeps them within the limit.
	if over || b.over || b.held(now) && (b.bucket.level < 0 || b.lastSecond > b.bucket.limit) {
		b.wasOver = now
	}
	b.over = over
}

func (b *budget) held(now time.Duration) bool { return now < b.heldUntil() }

func (b *budget) heldUntil() time.Duration { return b.wasOver + max(shortestHold, b.holdFor) }
