package ruleops

import (
	"cmp"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

// An Explanation says which rules a caller and procedure meet, and what they drop now.
type Explanation struct {
	Service   string `json:"service"`
	Caller    string `json:"caller,omitempty"`
	Procedure string `json:"procedure,omitempty"`
	// Rules are in the order that they apply: limits, and then quotas.
	Rules []ExplainedRule `json:"rules"`
	// Excepted names the rules that would apply, but for an exception.
	Excepted []string `json:"excepted,omitempty"`
	// Traffic has the most dropped first.
	Traffic []ExplainedBucket `json:"traffic"`
	// Warning is set if the service's rules are not being enforced.
	Warning string `json:"warning,omitempty"`
}

// An ExplainedRule is a rule, and the traffic that it counts.
type ExplainedRule struct {
	ListedRule
	Shadow bool `json:"shadow"`
	// Offered is the rate in each place that has a budget: a zone, a region, or "global".
	// That of a quota is the most that it can be counting, over all keys.
	Offered map[string]float64 `json:"offered"`
	// DependsOn lists the attributes that a quota looks at, and that were not given.
	DependsOn []schema.Attribute `json:"depends_on,omitempty"`
}

// An ExplainedBucket has rates a second, and the ratios that are in force.
type ExplainedBucket struct {
	Zone schema.Zone `json:"zone"`
	schema.Ratio
	Offered       float64      `json:"offered"`
	Dropped       float64      `json:"dropped"`
	ShadowDropped float64      `json:"shadow_dropped"`
	Causes        []live.Cause `json:"causes,omitempty"`
}

// Explain sets a service's rules against its traffic. The caller and the
// procedure are exact names, or empty for all. Any attributes narrow the quotas.
func Explain(now time.Time, doc rulestore.Document, traffic live.Service, caller, procedure string, attributes ...Given) Explanation {
	request := requestOf(doc.RuleSet().Rules, caller, procedure, attributes)
	caller, procedure, traffic = request.Caller, request.Procedure, traffic.MarkQuotas(doc.RuleSet().Rules)
	e := Explanation{Service: traffic.Name, Caller: caller, Procedure: procedure, Rules: []ExplainedRule{}, Traffic: []ExplainedBucket{}}
	e.addRules(now, doc, traffic, &request)
	e.addTraffic(traffic)
	e.Warning = unenforced(traffic, compare(now, traffic, nil, doc.RuleSet().Rules).After)
	return e
}

func (e *Explanation) addRules(now time.Time, doc rulestore.Document, traffic live.Service, request *match.Request) {
	budgets := Budgets(now, doc.RuleSet().Rules, traffic)
	for i, r := range doc.Rules {
		asQuota := asQuota(r.Rule)
		keys := asQuota.Quota.Descriptor.Attributes()
		unrelated := len(request.Attributes) > 0 && len(keys) > 0 && len(lacking(request, keys)) == len(keys)
		if r.Expired(now) || unrelated {
			continue
		} else if !match.MayMeet(asQuota, request) {
			if asQuota.Except = nil; match.MayMeet(asQuota, request) {
				e.Excepted = append(e.Excepted, r.Name)
			}
			continue
		}
		// Of a rule with a budget for each name, a name that is asked about picks one.
		asked := e.Caller
		if r.Per == schema.PerProcedure {
			asked = e.Procedure
		}
		offered := map[string]float64{}
		for budget, sum := range budgets[i] {
			if budget.Name == "" || asked == "" || budget.Name == asked {
				offered[cmp.Or(budget.Place, string(schema.ScopeGlobal))] += sum.Rate
			}
		}
		e.Rules = append(e.Rules, ExplainedRule{listed(r, now), r.Mode == schema.ModeShadow, offered, lacking(request, match.Needs(asQuota))})
	}
	slices.SortFunc(e.Rules, func(a, b ExplainedRule) int {
		switch {
		case (a.Quota == nil) == (b.Quota == nil):
			return match.Compare(a.Rule, b.Rule)
		case a.Quota == nil:
			return -1
		}
		return 1
	})
}

// asQuota makes a limit a quota that looks at no attribute, which matches the same requests.
func asQuota(r schema.Rule) *schema.Rule {
	r.Quota = cmp.Or(r.Quota, &schema.Quota{})
	return &r
}

// answersFor lets an overflow bucket answer for each name that it holds.
func answersFor(bucket, asked string) bool {
	return asked == "" || schema.Pattern(bucket).Matches(asked)
}

func (e *Explanation) addTraffic(traffic live.Service) {
	for _, z := range traffic.Zones {
		buckets := slices.DeleteFunc(slices.Clone(z.Buckets), func(b live.Bucket) bool {
			return !answersFor(b.Caller, e.Caller) || !answersFor(b.Procedure, e.Procedure)
		})
		if len(buckets) == 0 && e.Caller != "" && e.Procedure != "" && z.InForce() {
			// What a first request would meet.
			buckets = append(buckets, live.Bucket{Key: wire.Key{Caller: e.Caller, Procedure: e.Procedure}, Ratio: z.Ratios.Lookup(e.Caller, e.Procedure)})
		}
		for _, b := range buckets {
			b.Ratio.Caller, b.Ratio.Procedure, b.Ratio.Pattern = b.MarkedCaller(), b.Procedure, false
			e.Traffic = append(e.Traffic, ExplainedBucket{z.Name, b.Ratio, b.Rate, b.Dropped, b.ShadowDropped, b.Causes()})
		}
	}
	slices.SortStableFunc(e.Traffic, func(a, b ExplainedBucket) int {
		return cmp.Or(cmp.Compare(max(b.Drop*b.Offered, b.Dropped), max(a.Drop*a.Offered, a.Dropped)), cmp.Compare(b.Offered, a.Offered))
	})
}
