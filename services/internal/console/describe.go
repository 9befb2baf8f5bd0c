package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

// staleAfter allows totals, which come each second, to miss twice.
const staleAfter = 3 * pace.Interval

// traffic is in requests a second. Admitted includes ShadowDropped.
type traffic struct {
	Offered       float32 `json:"offered"`
	Admitted      float32 `json:"admitted"`
	Dropped       float32 `json:"dropped"`
	ShadowDropped float32 `json:"shadow_dropped"`
}

func (t traffic) plus(u live.Traffic) traffic {
	return traffic{
		t.Offered + float32(u.Rate), t.Admitted + float32(u.Rate-u.Dropped),
		t.Dropped + float32(u.Dropped), t.ShadowDropped + float32(u.ShadowDropped),
	}
}

// A service is its traffic now, set against its rules.
type service struct {
	Name string `json:"name"`
	traffic
	Tightest *utilization `json:"tightest,omitempty"`
	// Silent means that no zone has reported in the last minute, and Stale that
	// all that did have stopped, Age seconds ago.
	Silent      bool    `json:"silent,omitempty"`
	Stale       bool    `json:"stale,omitempty"`
	Age         float64 `json:"age,omitempty"`
	StaleZones  int     `json:"stale_zones,omitempty"`
	FailingOpen bool    `json:"failing_open,omitempty"`
	Throttled   bool    `json:"throttled,omitempty"`
	// LastHeard is when history last has a silent service.
	LastHeard time.Time `json:"last_heard,omitzero"`

	rules   []rule // tightest first
	limited []live.Limited
}

// A utilization is how near a rule is to its limit.
type utilization struct {
	Name  string      `json:"name"`
	Mode  schema.Mode `json:"mode"`
	Limit float64     `json:"limit_now"`
	// Quota, such as 10/min, takes the place of Limit and Pressure. Refusing means
	// that the quota drops, or in shadow that it would.
	Quota    string `json:"quota,omitempty"`
	Refusing bool   `json:"refusing,omitempty"`
	// Pressure is offered over limit.
	Pressure float32 `json:"pressure"`
}

// A rule is a stored rule, with the traffic of its busiest budget.
type rule struct {
	Service string `json:"service"`
	utilization
	traffic
	// Budget names that budget, if the rule has several.
	Budget string `json:"budget,omitempty"`
	// WouldDrop is over all of its budgets.
	WouldDrop float32 `json:"would_drop"`
	Stale     bool    `json:"stale,omitempty"`

	Callers    schema.Patterns  `json:"callers,omitempty"`
	Procedures schema.Patterns  `json:"procedures,omitempty"`
	Scope      schema.Scope     `json:"scope"`
	Per        string           `json:"per,omitempty"`
	Match      string           `json:"match,omitempty"`
	Except     string           `json:"except,omitempty"`
	Where      schema.Places    `json:"where,omitempty"`
	EnforceIn  schema.Places    `json:"enforce_in,omitempty"`
	Scheduled  bool             `json:"scheduled,omitempty"`
	Expires    time.Time        `json:"expires,omitzero"`
	Source     rulestore.Source `json:"source"`
	Changed    time.Time        `json:"changed"`
	Author     string           `json:"author,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	Stage      rulestore.Stage  `json:"stage,omitempty"`

	stored  *schema.Rule
	busiest ruleops.Budget
}

func stale(z live.Zone) bool { return z.TotalsAge == live.Never || z.TotalsAge > staleAfter }

func failingOpen(z live.Zone) bool {
	return !stale(z) && (z.Unanswered > staleAfter || z.Ratios != nil && !z.InForce())
}

func describe(heard live.Service, doc rulestore.Document, now time.Time) service {
	s := service{Name: heard.Name, Silent: len(heard.Zones) == 0, rules: []rule{}}
	var ages []float64
	for _, z := range heard.Zones {
		s.traffic = s.plus(z.Traffic)
		s.FailingOpen = s.FailingOpen || failingOpen(z)
		if stale(z) {
			ages = append(ages, max(z.TotalsAge, staleAfter).Round(time.Second).Seconds())
		}
	}
	s.StaleZones = len(ages)
	if !s.Silent && len(ages) == len(heard.Zones) {
		s.Stale, s.Age = true, slices.Min(ages)
	}
	rules := doc.RuleSet().Rules
	heard = heard.MarkQuotas(rules)
	s.limited = live.WhoIsLimited(heard)
	wouldDrop := map[string]float64{}
	for _, l := range s.limited {
		if l.Shadow {
			wouldDrop[l.Rule] += l.Ratio * l.Offered
		}
	}
	budgets := ruleops.Budgets(now, rules, heard)
	for i, e := range doc.Rules {
		if e.Expired(now) {
			continue
		}
		r := newRule(heard.Name, e, now)
		r.measure(budgets[i])
		r.Stale, r.WouldDrop = s.Stale, float32(wouldDrop[e.Name])
		s.rules = append(s.rules, r)
		s.Throttled = s.Throttled || e.Source == rulestore.SourceThrottle
	}
	slices.SortStableFunc(s.rules, func(a, b rule) int { return cmp.Compare(b.urgency(), a.urgency()) })
	if len(s.rules) > 0 {
		s.Tightest = &s.rules[0].utilization
	}
	return s
}

// find returns nil if the service has no such rule now.
func (s *service) find(name string) *rule {
	if i := slices.IndexFunc(s.rules, func(r rule) bool { return r.Name == name }); i >= 0 {
		return &s.rules[i]
	}
	return nil
}

func newRule(service string, e rulestore.Entry, now time.Time) rule {
	r := rule{
		Service: service, utilization: utilization{Name: e.Name, Mode: e.Mode, Limit: e.LimitAt(now)},
		Callers: e.Callers, Procedures: e.Procedures, Scope: e.Scope, Per: ruleops.Per(&e.Rule), Where: e.Where, EnforceIn: e.EnforceIn,
		Scheduled: e.Schedule != nil, Expires: e.Expires, Source: e.Source, Changed: e.Changed, Author: e.Author, Reason: e.Reason,
	}
	r.stored, r.Except = &e.Rule, ruleops.Exceptions(e.Except, ruleops.EveryPattern)
	if q := e.Quota; q != nil {
		r.Quota, r.Match = q.String(), ruleops.Conditions(q.Match, ruleops.EveryPattern)
	}
	if e.State != nil {
		r.Stage = e.State.Stage
	}
	return r
}

// measure takes the busiest budget. Of equals it takes the first by name, so that
// the page holds still.
func (r *rule) measure(budgets map[ruleops.Budget]live.Traffic) {
	var busiest live.Traffic
	for b, sum := range budgets {
		name := strings.TrimSpace(b.Name + " " + b.Place)
		if sum.Rate > busiest.Rate || sum.Rate == busiest.Rate && name < r.Budget {
			busiest, r.Budget, r.busiest = sum, name, b
		}
	}
	r.traffic = traffic{}.plus(busiest)
	if r.Quota != "" {
		r.Refusing = r.Dropped+r.ShadowDropped > 0
		return
	}
	// A limit is 0, or at least 1.
	r.Pressure = r.Offered / float32(max(r.Limit, 1))
}

// urgency orders rules. One in shadow drops nothing, however far over it is, so
// it comes after every enforced rule that is over its limit. A quota ranks with
// those at their limit while it refuses, and otherwise last.
func (g *utilization) urgency() float32 {
	switch {
	case g == nil:
		return -2
	case g.Refusing:
		return 1
	case g.Quota != "":
		return -1
	case g.Mode == schema.ModeShadow:
		return min(g.Pressure, 1)
	}
	return g.Pressure
}

func byPressure(a, b service) int {
	return cmp.Or(cmp.Compare(b.Tightest.urgency(), a.Tightest.urgency()), cmp.Compare(b.Offered, a.Offered))
}
