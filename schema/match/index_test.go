package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/wire"
)

func TestAnIndexFindsTheRulesThatMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Short names of two letters, so that patterns overlap.
	name := func() (s string) {
		for range random.IntN(4) {
			s += []string{"a", "b"}[random.IntN(2)]
		}
		if s == "" || random.IntN(3) == 0 {
			s += "*"
		}
		return s
	}
	patterns := func() (ps schema.Patterns) {
		for range random.IntN(4) {
			ps = append(ps, schema.Pattern(name()))
		}
		return ps
	}
	kinds := []wire.Kind{wire.Ordinary, wire.Ordinary, wire.Ordinary, wire.NewCaller, wire.NewProcedure, wire.NewBoth, wire.NewPair}
	// The sizes straddle the words of the index's sets, and the room that it keeps for them.
	for _, size := range []int{0, 1, 5, 63, 64, 65, bounds.MaxRules, 2 * bounds.MaxRules} {
		rules := make([]schema.Rule, size)
		for i := range rules {
			rules[i] = schema.Rule{Name: fmt.Sprint(i), Callers: patterns(), Procedures: patterns(), Limit: 1}
		}
		index := NewIndex(rules)
		for range 300 {
			kind, caller, procedure := kinds[random.IntN(len(kinds))], name(), name()
			var got, want []int
			for i := range index.Groups(wire.Key{Caller: caller, Procedure: procedure, Kind: kind}) {
				got = append(got, i)
			}
			for i := range rules {
				if rules[i].Matches(caller, procedure) && kind.AddsTo(wire.Names(&rules[i])) {
					want = append(want, i)
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("of %d rules, %s %s of kind %d meets %v, want %v", size, caller, procedure, kind, got, want)
			}
		}
	}
}

func TestABucketsGroups(t *testing.T) {
	index := NewIndex(parse(t,
		"name: caller, per: caller, limit: 1",
		"name: procedure, per: procedure, shed: fair, limit: 1",
		"name: tiers, priority: [{callers: [vip]}, {procedures: [/eta]}], limit: 1",
		"name: block, per: caller, limit: 0"))
	block := wire.Group{Rule: "block"}
	for key, want := range map[wire.Key][]wire.Group{
		{Caller: "vip", Procedure: "/eta"}:                   {{Rule: "caller", Name: "vip"}, {Rule: "procedure", Name: "/eta", Caller: "vip"}, {Rule: "tiers"}, block},
		{Caller: "a*", Procedure: "/eta"}:                    {{Rule: "procedure", Name: "/eta"}, {Rule: "tiers", Tier: 1}, block},
		{Caller: "a", Procedure: "*"}:                        {{Rule: "caller", Name: "a"}, {Rule: "tiers", Tier: 2}, block},
		{Caller: "a", Procedure: "/x", Kind: wire.NewCaller}: {{Rule: "caller", Name: "a"}, block},
	} {
		var got []wire.Group
		for _, g := range index.Groups(key) {
			got = append(got, g)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v is in %v, want %v", key, got, want)
		}
	}
}
