package controller

import (
	"reflect"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A rule is a schema.Rule at work.
type rule struct {
	schema.Rule
	byKey   map[budgetKey]*budget
	budgets []*budget
	members []member

	// Set by each pass.
	limit   float64 // +Inf once it has expired
	cutting bool
	shrunk  bool // it has forgotten a group
}

// A budgetKey tells apart the sums that one rule limits separately.
type budgetKey struct{ place, name string }

// A member is a cohort that a rule matches.
type member struct {
	cohort   *cohort
	group    *group
	enforced bool
}

func isGlobal(r *schema.Rule) bool { return r.Scope == "" || r.Scope == schema.ScopeGlobal }

// budgetKey returns the budget, if any, that a bucket which the rule matches draws on.
func (r *rule) budgetKey(zone schema.Zone, key wire.Key) (k budgetKey, ok bool) {
	if !r.Where.Contains(zone) {
		return k, false
	}
	if r.Limit == 0 {
		return k, true // nothing to share out, so one budget serves
	}
	switch r.Scope {
	case schema.ScopeZonal:
		k.place = string(zone)
	case schema.ScopeRegional:
		k.place = zone.Region()
	case schema.ScopeGlobal:
	}
	switch r.Per {
	case schema.PerCaller:
		k.name = key.Caller
	case schema.PerProcedure:
		k.name = key.Procedure
	}
	// An overflow bucket is many light names, not one heavy one.
	return k, !wire.IsOverflow(k.name)
}

func (r *rule) groupKey(key wire.Key) groupKey {
	k := groupKey{tier: slices.IndexFunc(r.Priority, func(t schema.Tier) bool {
		return t.Callers.Matches(key.Caller) && t.Procedures.Matches(key.Procedure)
	})}
	if k.tier < 0 {
		k.tier = len(r.Priority)
	}
	if r.Shed == schema.ShedFair && !wire.IsOverflow(key.Caller) {
		k.caller = key.Caller
	}
	return k
}

func (r *rule) enforcedIn(zone schema.Zone) bool {
	return r.Mode != schema.ModeShadow && r.EnforceIn.Contains(zone)
}

func (r *rule) partlyShadow() bool { return r.Mode == schema.ModeShadow || len(r.EnforceIn) > 0 }

func (r *rule) budget(k budgetKey) *budget {
	b := r.byKey[k]
	if b == nil {
		b = newBudget(k, len(r.Priority)+1)
		r.byKey[k] = b
		r.budgets = append(r.budgets, b)
	}
	return b
}

// groupFor returns a flow's group, and adds it if need be.
func (r *rule) groupFor(k budgetKey, key groupKey) *group { return r.budget(k).group(key) }

// groupAhead returns the group whose ratio a new flow would get, if there is one.
func (r *rule) groupAhead(k budgetKey, key groupKey) *group {
	if b := r.byKey[k]; b != nil {
		return b.existing(key)
	}
	return nil
}

// countsLike reports whether two rules sort traffic into the same groups.
func countsLike(a, b schema.Rule) bool {
	b.Mode, b.EnforceIn, b.Expires, b.Schedule = a.Mode, a.EnforceIn, a.Expires, a.Schedule
	if (a.Limit == 0) == (b.Limit == 0) {
		b.Limit = a.Limit
	}
	return reflect.DeepEqual(a, b)
}
