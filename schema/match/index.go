// Package match says which rules and groups a request meets, and in what order.
// Clients and controllers both ask it. It is not offered to other programs.
package match

import (
	"iter"
	"reflect"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// An Index finds the limits that count a bucket, in a time that does not grow
// with the names that they list. It is safe for concurrent use.
type Index struct {
	rules []indexed
	sides sides
}

type indexed struct {
	schema.Rule
	byCaller, byProcedure bool
}

// NewIndex indexes rules, which are in the order that they apply. Quotas keep their
// numbers, and are never found.
func NewIndex(rules []schema.Rule) *Index {
	x := new(Index)
	for i, r := range rules {
		byCaller, byProcedure := wire.Names(&r)
		x.rules = append(x.rules, indexed{r, byCaller, byProcedure})
		if r.Quota == nil {
			x.sides.add(i, &r)
		}
	}
	return x
}

// Groups yields, in order, the number of each rule that counts the bucket, and
// the bucket's group under it. Places are left to the caller.
func (x *Index) Groups(key wire.Key) iter.Seq2[int, wire.Group] {
	return func(yield func(int, wire.Group) bool) {
		for i := range x.sides.matching(key.Caller, key.Procedure) {
			r := &x.rules[i]
			if !key.Kind.AddsTo(r.byCaller, r.byProcedure) || r.Excepts(key.Caller, key.Procedure) {
				continue
			}
			if g, ok := groupOf(&r.Rule, key.Caller, key.Procedure); ok && !yield(i, g) {
				return
			}
		}
	}
}

// groupOf returns false for an overflow bucket under a rule with a budget for
// each name: it is many light names, not one heavy one.
func groupOf(r *schema.Rule, caller, procedure string) (g wire.Group, ok bool) {
	g.Rule = r.Name
	if r.Limit == 0 {
		return g, true // nothing to share out, so one group serves
	}
	switch r.Per {
	case schema.PerCaller:
		g.Name = caller
	case schema.PerProcedure:
		g.Name = procedure
	}
	for g.Tier < len(r.Priority) && !inTier(&r.Priority[g.Tier], caller, procedure) {
		g.Tier++
	}
	if r.Shed == schema.ShedFair && !wire.IsOverflow(caller) {
		g.Caller = caller
	}
	return g, !wire.IsOverflow(g.Name)
}

func inTier(t *schema.Tier, caller, procedure string) bool {
	return t.Callers.Matches(caller) && t.Procedures.Matches(procedure)
}

// Enforced reports whether a rule drops in a zone, or is a shadow there.
func Enforced(r *schema.Rule, zone schema.Zone) bool {
	return r.Mode != schema.ModeShadow && r.EnforceIn.Contains(zone)
}

// Alike reports whether two rules sort traffic into the same groups, so that
// what was learnt under one holds under the other.
func Alike(a, b schema.Rule) bool {
	b.Mode, b.EnforceIn, b.Expires, b.Schedule = a.Mode, a.EnforceIn, a.Expires, a.Schedule
	if (a.Limit == 0) == (b.Limit == 0) {
		b.Limit = a.Limit
	}
	return reflect.DeepEqual(a, b)
}
