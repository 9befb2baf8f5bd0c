package controller

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

// Few names, so that rules overlap. Rates are high, so that estimates are exact.
var (
	someZones      = []schema.Zone{"us/a", "us/b", "eu/a"}
	someCallers    = []string{"a", "ab", "b", "c"}
	someProcedures = []string{"/x", "/x/1", "/y"}
)

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func drawRules(t *rapid.T, most int) []schema.Rule {
	callers := func() schema.Patterns {
		return pick(t, "callers", nil, schema.Patterns{"a"}, schema.Patterns{"a*"}, schema.Patterns{"ab*", "b"}, schema.Patterns{"*"})
	}
	procedures := func() schema.Patterns {
		return pick(t, "procedures", nil, schema.Patterns{"/x"}, schema.Patterns{"/x*"}, schema.Patterns{"/x/*", "/y"})
	}
	rules := make([]schema.Rule, rapid.IntRange(1, most).Draw(t, "rules"))
	for i := range rules {
		r := &rules[i]
		r.Name, r.Callers, r.Procedures = fmt.Sprint("r", i), callers(), procedures()
		for len(r.Except) < 2 && pick(t, "except", false, false, true) {
			r.Except = append(r.Except, schema.Exception{Callers: callers(), Procedures: procedures()})
		}
		// No limit is a sum of others: a budget with exactly nothing left is a coin toss.
		r.Limit = pick(t, "limit", 1e6, 3e6, 9e6, 0) * math.Pow(1.07, float64(i+1))
		r.Scope = pick(t, "scope", "", schema.ScopeRegional, schema.ScopeZonal)
		r.Where = pick(t, "where", nil, nil, schema.Places{"us"})
		switch pick(t, "mode", "enforce", "shadow", "enforce", "partly") {
		case "shadow":
			r.Mode = schema.ModeShadow
		case "partly":
			r.EnforceIn = schema.Places{"us/a"}
		}
		if r.Per = pick(t, "per", "", "", schema.PerCaller, schema.PerProcedure); r.Per != schema.PerCaller {
			r.Shed = pick(t, "shed", "", schema.ShedFair)
		}
		for r.Per == "" && len(r.Priority) < 2 && rapid.Bool().Draw(t, "tier") {
			r.Priority = append(r.Priority, schema.Tier{Callers: callers(), Procedures: procedures()})
		}
	}
	return rules
}

// drawLoads returns every bucket in every zone, some with no traffic.
func drawLoads(t *rapid.T, callers []string) (loads []load) {
	for _, zone := range someZones {
		for _, caller := range callers {
			for _, procedure := range someProcedures {
				loads = append(loads, load{zone, caller, procedure, pick(t, "rate", 1e6, 0, 0, 2e5, 5e6)})
			}
		}
	}
	return loads
}

// naiveLevel finds the water level by bisection.
func naiveLevel(demands []float64, capacity float64) float64 {
	low, high := 0.0, 1e12
	for range 100 {
		level, sum := (low+high)/2, 0.0
		for _, d := range demands {
			sum += min(d, level)
		}
		if sum > capacity {
			high = level
		} else {
			low = level
		}
	}
	return low
}

// naiveShares applies the rules to the loads, one after another. It returns the
// share of each that is served, and the share of that which shadows would leave.
func naiveShares(rules []schema.Rule, loads []load) (served, unshadowed []float64) {
	served, unshadowed = slices.Repeat([]float64{1}, len(loads)), slices.Repeat([]float64{1}, len(loads))
	for _, r := range slices.SortedFunc(slices.Values(rules), match.Compare) {
		arriving := make([]float64, len(loads))
		for i, l := range loads {
			arriving[i] = l.rate * served[i]
			if r.Mode == schema.ModeShadow {
				arriving[i] *= unshadowed[i]
			}
		}
		budget := func(l load) string {
			return map[schema.Scope]string{schema.ScopeZonal: string(l.zone), schema.ScopeRegional: l.zone.Region()}[r.Scope] +
				map[schema.Per]string{schema.PerCaller: l.caller, schema.PerProcedure: l.procedure}[r.Per]
		}
		sharer := func(l load) string { return map[schema.Shed]string{schema.ShedFair: l.caller}[r.Shed] }
		tier := func(l load) int {
			for i, t := range r.Priority {
				if t.Callers.Matches(l.caller) && t.Procedures.Matches(l.procedure) {
					return i
				}
			}
			return len(r.Priority)
		}
		counts := func(l load) bool { return r.Matches(l.caller, l.procedure) && r.Where.Contains(l.zone) }
		for i, l := range loads {
			if !counts(l) || arriving[i] == 0 {
				continue
			}
			capacity, rivals := r.Limit, map[string]float64{}
			for j, other := range loads {
				switch {
				case !counts(other) || budget(other) != budget(l):
				case tier(other) < tier(l):
					capacity -= arriving[j]
				case tier(other) == tier(l):
					rivals[sharer(other)] += arriving[j]
				}
			}
			left := served
			if r.Mode == schema.ModeShadow || !r.EnforceIn.Contains(l.zone) {
				left = unshadowed
			}
			left[i] *= min(1, naiveLevel(slices.Collect(maps.Values(rivals)), capacity)/rivals[sharer(l)])
		}
	}
	return served, unshadowed
}

func TestWaterLevelMatchesANaiveTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		demands := rapid.SliceOfN(rapid.Float64Range(0.001, 1e4), 0, 20).Draw(t, "demands")
		capacity := rapid.Float64Range(0, 3e4).Draw(t, "capacity")
		got, want := waterLevel(slices.Clone(demands), capacity), naiveLevel(demands, capacity)
		for _, d := range demands {
			if math.Abs(min(d, got)-min(d, want)) > 1e-6 {
				t.Fatalf("level %g, want %g", got, want)
			}
		}
	})
}

func TestDropsMatchANaiveTwin(t *testing.T) {
	for input, settle := range inputs {
		t.Run(input, rapid.MakeCheck(func(t *rapid.T) {
			rules, loads := drawRules(t, 6), drawLoads(t, someCallers)
			r := settle(t, rules, loads...)
			served, unshadowed := naiveShares(rules, loads)
			for i, l := range loads {
				got, drop, shadowDrop := r.ratio(l), 1-served[i], served[i]*(1-unshadowed[i])
				if l.rate > 0 && (math.Abs(got.Drop-drop) > 1e-3 || math.Abs(got.ShadowDrop-shadowDrop) > 1e-3) {
					t.Fatalf("%v has %+v, want a drop of %g and a shadow drop of %g", l, got, drop, shadowDrop)
				}
			}
		}))
	}
}

func TestShadowRulesChangeNoDrop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, loads := drawRules(t, 6), drawLoads(t, someCallers)
		enforced := slices.DeleteFunc(slices.Clone(rules), func(r schema.Rule) bool { return r.Mode == schema.ModeShadow })
		with, without := settle(t, rules, loads...), settle(t, enforced, loads...)
		for _, l := range loads {
			if got, want := with.ratio(l), without.ratio(l); l.rate > 0 && math.Abs(got.Drop-want.Drop) > 1e-3 {
				t.Fatalf("%v has %+v, and %+v without the shadow rules", l, got, want)
			}
		}
	})
}

func TestTheFileOrderNeverMatters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, loads := drawRules(t, 6), drawLoads(t, someCallers)
		for i := range rules {
			rules[i].Limit = pick(t, "equal limit", 1e6, 3e6)
		}
		shuffled := rapid.Permutation(rules).Draw(t, "order")
		if !reflect.DeepEqual(settle(t, rules, loads...).sent, settle(t, shuffled, loads...).sent) {
			t.Fatalf("the messages differ")
		}
	})
}

func TestPatternsTreatAnUnseenBucketAsIfItWereTracked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, loads := drawRules(t, 6), drawLoads(t, append([]string{"a*", "*"}, someCallers...))
		r := settle(t, rules, loads...)
		var unseen []load
		var before []schema.Ratio
		for _, zone := range someZones {
			for _, caller := range append([]string{"abc", "az", "z"}, someCallers...) {
				for _, procedure := range append([]string{"/x/2", "/xx", "/z"}, someProcedures...) {
					l := load{zone, caller, procedure, 1e-3}
					if !slices.ContainsFunc(loads, func(o load) bool { return o.rate > 0 && o == load{zone, caller, procedure, o.rate} }) {
						unseen, before = append(unseen, l), append(before, r.ratio(l))
					}
				}
			}
		}
		r.offer(append(loads, unseen...)...)
		r.run(2 * time.Second)
		for i, l := range unseen {
			got, want := before[i], r.ratio(l)
			if math.Abs(got.Drop-want.Drop) > 1e-3 || math.Abs(got.ShadowDrop-want.ShadowDrop) > 1e-3 {
				t.Fatalf("%v had %+v while unseen, and %+v once tracked", l, got, want)
			}
		}
	})
}

// Budgets and groups outlive a pass, but must leave no trace once rules and
// traffic have changed.
func TestThePastLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, "", nil)
		var rules []schema.Rule
		var loads []load
		for step := range rapid.IntRange(2, 4).Draw(t, "steps") {
			if step == 0 || rapid.Bool().Draw(t, "new rules") {
				rules = drawRules(t, 4)
				r.setRules(rules)
			}
			loads = drawLoads(t, someCallers[rapid.IntRange(0, 3).Draw(t, "absent"):])
			r.offer(rapid.Permutation(loads).Draw(t, "order")...)
			r.run(pick(t, "time", time.Second, settled))
		}
		r.run(settled)
		anew := settle(t, rules, loads...)
		for _, zone := range someZones {
			for _, caller := range someCallers {
				for _, procedure := range someProcedures {
					l := load{zone: zone, caller: caller, procedure: procedure}
					if got, want := r.ratio(l), anew.ratio(l); math.Abs(got.Drop-want.Drop) > 1e-3 {
						t.Fatalf("%v has %+v, and %+v from a new controller", l, got, want)
					}
				}
			}
		}
	})
}
