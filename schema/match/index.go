// Package match says which rules and groups a request meets, and in what order.
// Clients and controllers both ask it. It is not offered to other programs.
package match

import (
	"iter"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/wire"
)

// An Index finds the rules that count a bucket, in a time that does not grow
// with the names that they list. It is safe for concurrent use.
type Index struct {
	rules               []indexed
	callers, procedures names
}

type indexed struct {
	schema.Rule
	byCaller, byProcedure bool
}

// NewIndex indexes rules, which are in the order that they apply.
func NewIndex(rules []schema.Rule) *Index {
	x := new(Index)
	for i, r := range rules {
		byCaller, byProcedure := wire.Names(&r)
		x.rules = append(x.rules, indexed{r, byCaller, byProcedure})
		x.callers.add(i, r.Callers)
		x.procedures.add(i, r.Procedures)
	}
	return x
}

// Groups yields, in order, the number of each rule that counts the bucket, and
// the bucket's group under it. Places are left to the caller.
func (x *Index) Groups(key wire.Key) iter.Seq2[int, wire.Group] {
	return func(yield func(int, wire.Group) bool) {
		var room [2][bounds.MaxRules/64 + 1]uint64
		words := (len(x.rules) + 63) / 64
		callers := x.callers.find(key.Caller, slices.Grow(room[0][:0], words)[:words])
		procedures := x.procedures.find(key.Procedure, slices.Grow(room[1][:0], words)[:words])
		for w := range words {
			for both := callers[w] & procedures[w]; both != 0; both &= both - 1 {
				i := 64*w + bits.TrailingZeros64(both)
				r := &x.rules[i]
				if !key.Kind.AddsTo(r.byCaller, r.byProcedure) {
					continue
				}
				if g, ok := groupOf(&r.Rule, key.Caller, key.Procedure); ok && !yield(i, g) {
					return
				}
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

// names lists, for each pattern of one side, the rules that have it.
type names struct {
	exact, prefixes map[string][]int
	lengths         []int // of the prefixes
}

func (n *names) add(rule int, patterns schema.Patterns) {
	if n.exact == nil {
		n.exact, n.prefixes = map[string][]int{}, map[string][]int{}
	}
	if len(patterns) == 0 {
		patterns = schema.Patterns{"*"}
	}
	for _, p := range patterns {
		stem, isPrefix := strings.CutSuffix(string(p), "*")
		if !isPrefix {
			n.exact[stem] = append(n.exact[stem], rule)
			continue
		}
		n.prefixes[stem] = append(n.prefixes[stem], rule)
		if !slices.Contains(n.lengths, len(stem)) {
			n.lengths = append(n.lengths, len(stem))
		}
	}
}

// find sets the bit of each rule that matches name, as schema.Patterns does.
func (n *names) find(name string, set []uint64) []uint64 {
	include := func(rules []int) {
		for _, i := range rules {
			set[i/64] |= 1 << (i % 64)
		}
	}
	include(n.exact[name])
	name = strings.TrimSuffix(name, "*")
	for _, length := range n.lengths {
		if length <= len(name) {
			include(n.prefixes[name[:length]])
		}
	}
	return set
}
