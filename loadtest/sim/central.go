package sim

import (
	"slices"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

// central is the yardstick: one token bucket for each budget, which every client
// consults at no cost and which no fault touches. It ignores Shed and Priority.
type central struct {
	rules   []schema.Rule // in the order in which they apply
	buckets map[budget]*tokenBucket
}

// A budget is one of the sums that a rule limits separately.
type budget struct {
	rule        int
	place, name string
}

func newCentral(w *virtual.World, s *Scenario) starter {
	c := centralFor(s)
	return func(n *virtual.Node) decider {
		return func(b *schema.Bucket, cost uint64, _ uint32) core.Outcome {
			return c.decide(w.Now(), schema.Zone(n.Place), b, cost)
		}
	}
}

func centralFor(s *Scenario) *central {
	rules := slices.SortedFunc(slices.Values(s.rules()[0].Rules), match.Compare)
	return &central{rules: rules, buckets: map[budget]*tokenBucket{}}
}

// decide charges each rule that the request passes, even if a later one refuses it.
func (c *central) decide(now time.Duration, zone schema.Zone, b *schema.Bucket, cost uint64) core.Outcome {
	outcome, wall := core.Admitted, Epoch.Add(now)
	for i := range c.rules {
		rule := &c.rules[i]
		key, ok := budgetOf(c.rules, i, zone, b)
		if !ok || rule.Expired(wall) {
			continue
		}
		bucket := c.buckets[key]
		if bucket == nil {
			bucket = &tokenBucket{}
			c.buckets[key] = bucket
		}
		if limit := rule.LimitAt(wall); bucket.take(now, float64(cost), limit, limit) {
			continue
		}
		if rule.Mode != schema.ModeShadow && rule.EnforceIn.Contains(zone) {
			return core.Dropped
		}
		outcome = core.ShadowDropped
	}
	return outcome
}

// budgetOf returns the budget of rules[i], if any, that a request draws on.
func budgetOf(rules []schema.Rule, i int, zone schema.Zone, b *schema.Bucket) (budget, bool) {
	rule, key := &rules[i], budget{rule: i}
	caller := b.Caller
	if caller == "" {
		caller = schema.Unknown
	}
	if !rule.Matches(caller, b.Procedure) || !rule.Where.Contains(zone) {
		return key, false
	}
	switch rule.Scope {
	case schema.ScopeZonal:
		key.place = string(zone)
	case schema.ScopeRegional:
		key.place = zone.Region()
	case schema.ScopeGlobal:
	}
	switch rule.Per {
	case schema.PerCaller:
		key.name = caller
	case schema.PerProcedure:
		key.name = b.Procedure
	}
	return key, true
}

// A tokenBucket is kept as what it lacks, so the zero value is full.
type tokenBucket struct {
	spent float64
	at    time.Duration
}

// take fills the bucket at rate up to size, and then takes cost if it can. A
// request that costs more than size passes a full bucket, and leaves it in debt.
func (b *tokenBucket) take(now time.Duration, cost, rate, size float64) bool {
	// Rounding must not refuse a request that comes just as its token does.
	const slack = 1 + 1e-9
	b.spent, b.at = max(0, b.spent-rate*(now-b.at).Seconds()), now
	if size == 0 || b.spent+min(cost, size) > size*slack {
		return false
	}
	b.spent += cost
	return true
}
