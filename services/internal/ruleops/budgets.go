package ruleops

import (
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/services/internal/live"
)

// A Budget is one of the sums that a rule holds to its limit.
type Budget struct {
	// Place is a zone or a region, or empty under a global rule.
	Place string
	// Name is a caller or a procedure, if the rule has a budget for each.
	Name string
}

// Budgets returns, for each rule in turn, the traffic of each of its budgets that has some.
// Counts hold no keys, so a quota has one: all that it may count, and what it dropped.
func Budgets(now time.Time, rules []schema.Rule, traffic live.Service) []map[Budget]live.Traffic {
	rules = slices.Clone(rules)
	sums := make([]map[Budget]live.Traffic, len(rules))
	for i := range rules {
		rules[i].Limit = rules[i].LimitAt(now)
		sums[i] = map[Budget]live.Traffic{}
		if rules[i].Quota != nil {
			if sum := underQuota(&rules[i], traffic); sum.Rate > 0 {
				sums[i][Budget{}] = sum
			}
		}
	}
	index := match.NewIndex(rules)
	for _, z := range traffic.Zones {
		for _, b := range z.Buckets {
			for i, group := range index.Groups(b.Key) {
				if b.Rate > 0 && rules[i].Where.Contains(z.Name) {
					budget := Budget{match.Place(&rules[i], z.Name), group.Name}
					sums[i][budget] = sums[i][budget].Plus(b.OfLimits())
				}
			}
		}
	}
	return sums
}

func underQuota(r *schema.Rule, traffic live.Service) (sum live.Traffic) {
	for _, z := range traffic.Zones {
		for _, b := range z.Buckets {
			if r.Where.Contains(z.Name) && match.MayCount(r, b.Key) {
				sum = sum.Plus(b.Under(r.Name))
			}
		}
	}
	return sum
}
