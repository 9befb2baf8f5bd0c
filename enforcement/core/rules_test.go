package core

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

var (
	eatsOnly = schema.Patterns{"eats"}
	// layered lets 30 requests of eats end in every way.
	layered = []schema.Rule{
		{Name: "trial", Callers: eatsOnly, Limit: 4, Mode: schema.ModeShadow},
		{Name: "broad", Limit: 10},
		{Name: "narrow", Callers: eatsOnly, Limit: 25},
	}
)

func label(outcome Outcome, rule string) string {
	return [...]string{Admitted: "admitted", ShadowDropped: "shadow ", Dropped: "dropped "}[outcome] + rule
}

func TestOrderOfGates(t *testing.T) {
	for name, c := range map[string]struct {
		rules []schema.Rule
		want  map[string]uint64
	}{
		"narrow, broad, then shadow": {layered, map[string]uint64{"admitted": 4, "shadow trial": 6, "dropped broad": 15, "dropped narrow": 5}},
		"a second shadow rule sees what the first left": {
			[]schema.Rule{{Name: "a", Callers: eatsOnly, Limit: 20, Mode: schema.ModeShadow}, {Name: "b", Limit: 5, Mode: schema.ModeShadow}},
			map[string]uint64{"admitted": 5, "shadow a": 10, "shadow b": 15},
		},
		"enforced here": {
			[]schema.Rule{{Name: "a", Limit: 10, EnforceIn: schema.Places{"us"}}},
			map[string]uint64{"admitted": 10, "dropped a": 20},
		},
		"enforced elsewhere, it shields no broad rule": {
			[]schema.Rule{{Name: "a", Callers: eatsOnly, Limit: 0, EnforceIn: schema.Places{"eu"}}, {Name: "b", Limit: 10}},
			map[string]uint64{"shadow a": 10, "dropped b": 20},
		},
		"counted elsewhere": {[]schema.Rule{{Name: "a", Where: schema.Places{"eu"}}}, map[string]uint64{"admitted": 30}},
	} {
		t.Run(name, func(t *testing.T) {
			r, got := ruled(t, c.rules...), map[string]uint64{}
			var decided wire.Counts
			for range 30 {
				outcome, rule := r.Decide("maps", "eats", "/geocode", 1)
				got[label(outcome, rule)]++
				decided = decided.Plus(countOf(outcome, 1))
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("decided %v, want %v", got, c.want)
			}
			name := inMaps("eats", "/geocode")
			if many := ruled(t, c.rules...).DecideMany(exactly(name), 30, 0, ignore); many != decided {
				t.Errorf("DecideMany gave %+v, and Decide %+v", many, decided)
			}
		})
	}
}

func TestABroadRuleDoesNotCountWhatANarrowOneDrops(t *testing.T) {
	r := ruled(t, capAt(10), schema.Rule{Name: "narrow", Callers: eatsOnly, Limit: 3})
	offered, passed := map[string]float32{}, map[string]uint64{}
	r.onService = func(s *wire.ServiceReport) {
		for _, g := range s.Groups {
			offered[g.Rule], passed[g.Rule] = max(offered[g.Rule], g.Recent), passed[g.Rule]+g.Passed
		}
	}
	r.want("eats", r.burst("eats", 100), 3, 3)
	r.want("rides", r.burst("rides", 20), 7, 7)
	r.run(3 * time.Second)
	if !maps.Equal(offered, map[string]float32{"narrow": 100, "cap": 23}) || !maps.Equal(passed, map[string]uint64{"narrow": 3, "cap": 10}) {
		t.Errorf("reported %v as offered, and %v as passed", offered, passed)
	}
}

func TestWhatPassedBeforeTheFirstRulesIsCharged(t *testing.T) {
	for _, shed := range []schema.Shed{"", schema.ShedFair} {
		r := newRig(t, "maps")
		r.burst("eats", 7)
		r.Apply(r.now, control([]schema.Rule{{Name: "cap", Limit: 10, Shed: shed}}))
		r.want("left for another caller", r.burst("rides", 100), 3, 3)
	}
}

func numbered(prefix string, n int) (names schema.Patterns) {
	for i := range n {
		names = append(names, schema.Pattern(prefix+strconv.Itoa(i)))
	}
	return names
}

func TestRulesHoldForBucketsThatOverflowed(t *testing.T) {
	callers, procedures := numbered("c", 100), numbered("/p", 100)
	for name, c := range map[string]struct {
		rule schema.Rule
		want int
	}{
		"blocked pairs":  {schema.Rule{Callers: callers, Procedures: procedures}, 0},
		"shared":         {schema.Rule{Callers: callers, Procedures: procedures, Limit: 3000}, 3000},
		"each caller":    {schema.Rule{Per: schema.PerCaller, Limit: 5}, 500},
		"each procedure": {schema.Rule{Per: schema.PerProcedure, Limit: 7}, 700},
		"the last one":   {schema.Rule{Callers: callers[99:], Procedures: procedures[99:]}, 9999},
	} {
		t.Run(name, func(t *testing.T) {
			c.rule.Name = "cap"
			r, served := ruled(t, c.rule), 0
			for i := range 100 * 100 {
				if r.ask("maps", string(callers[i/100]), string(procedures[i%100])) == "" {
					served++
				}
			}
			r.want("served", served, c.want, c.want)
			if rule := r.ask("maps", "other", "/other"); rule != "" {
				t.Errorf("names that no rule has met were dropped by %q", rule)
			}
		})
	}
}

func TestJunkPathsDoNotEvadeACallersLimit(t *testing.T) {
	r, served := ruled(t, schema.Rule{Name: "cap", Callers: eatsOnly, Limit: 50}), 0
	for i := range 3 * wire.MaxBuckets {
		if rule := r.ask("maps", "bot"+strconv.Itoa(i), strconv.Itoa(i)); rule != "" {
			t.Fatalf("junk was dropped by %q", rule)
		}
	}
	for i := range 1000 {
		if r.ask("maps", "eats", strconv.Itoa(i)) == "" {
			served++
		}
	}
	r.want("served", served, 50, 50)
}

func TestJunkNamesNeitherKeepAHeavyOneOutNorStay(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it has one goroutine, and takes a minute under the race detector")
	}
	const look = 250 * time.Millisecond // fewer looks keep the test quick
	for name, rule := range map[string]schema.Rule{
		"per":  {Name: "cap", Per: schema.PerCaller, Limit: 20},
		"fair": {Name: "cap", Shed: schema.ShedFair, Limit: 1e6},
	} {
		t.Run(name, func(t *testing.T) {
			before := liveHeap()
			r := ruled(t, rule)
			var heavyRate float32
			r.onService = func(s *wire.ServiceReport) {
				for _, g := range s.Groups {
					if g.Name+g.Caller == "heavy" {
						heavyRate = g.LastSecond
					}
				}
			}
			junk, served := 0, 0
			flood := func(n int) {
				for range n {
					junk++
					r.ask("maps", longest(junk, schema.MaxCallerLen), "/geocode")
				}
			}
			flood(maxNamedGates + 100)
			for i := range 16 {
				for range 100 {
					flood(50)
					n := r.burst("heavy", 1)
					if i >= 12 {
						served += n
					}
				}
				r.want("gates", len(r.byName["maps"].rules.Load().gates), 0, maxNamedGates+2)
				r.step(look)
			}
			r.want("the heavy name's reported rate", int(heavyRate), 400, 400)
			want := int(min(rule.Limit, 400))
			r.want("of its last second", served, want, want)
			r.want("MiB held", int((liveHeap()-before)>>20), 0, 80)

			for range 2 * looks {
				r.Apply(r.now, control([]schema.Rule{rule}))
				r.step(time.Second)
			}
			r.want("named gates afterwards", int(r.namedGates.Load()), 0, 0)
			r.want("MiB held afterwards", int((liveHeap()-before)>>20), -80, 8)
			r.close()
		})
	}
}

// The rig refuses any report that NATS would.
func TestReportWithGroupsFitsNATS(t *testing.T) {
	r := newRig(t, "first", "maps")
	r.Apply(r.now, control([]schema.Rule{
		{Name: longest(1, 63), Per: schema.PerProcedure, Shed: schema.ShedFair, Limit: 1e9},
		capAt(1e12),
	}))
	var passed uint64
	r.onService = func(s *wire.ServiceReport) {
		for _, g := range s.Groups {
			if g.Rule == "cap" {
				passed += g.Passed
			}
		}
	}
	const requests, cost = 8000, 1 << 20
	for i := range requests {
		r.Decide("maps", longest(i, schema.MaxCallerLen), longest(i, schema.MaxProcedureLen), cost)
		// This service stops just short of where a report is split.
		r.ask("first", longest(i%296, schema.MaxCallerLen), padding)
		if i%500 == 0 {
			r.step(200 * time.Millisecond)
		}
	}
	r.close()
	if r.largest < 800<<10 || passed != requests*cost {
		t.Errorf("the largest report had %d bytes, and the plain rule reported %d of %d", r.largest, passed, uint64(requests*cost))
	}
}

func TestRulesInSeveralParts(t *testing.T) {
	var large []schema.Rule
	for i := range 30 {
		large = append(large, schema.Rule{Name: fmt.Sprint("new", i), Callers: append(numbered(padding[:80], 100), "eats")})
	}
	parts := wire.SplitRules(large)
	if len(parts) != 3 {
		t.Fatalf("%d parts", len(parts))
	}
	for before, r := range map[string]*rig{"ratio": newRig(t, "maps"), "cap": ruled(t, capAt(0))} {
		var wants bool
		r.onService = func(s *wire.ServiceReport) { wants = s.WantsRatios }
		send := func(parts ...wire.RulesPart) (rule string) {
			for _, part := range parts {
				m := ratios(doubtTTL, blocking("ratio", "*", "*"))
				m.Control = &wire.Control{Rules: part}
				r.Apply(r.now, m)
			}
			r.run(time.Second)
			return r.ask("maps", "eats", "/geocode")
		}
		if got := send(parts[0], parts[2]); got != before || !wants || r.knows("maps") != (before == "cap") {
			t.Errorf("with a part lost, %q holds, want %q; asking again: %v", got, before, wants)
		}
		if got := send(parts...); got != "new0" || wants || !r.knows("maps") {
			t.Errorf("with all parts, %q holds; asking again: %v", got, wants)
		}
		if got := send(wire.RulesPart{Digest: parts[0].Digest, Size: parts[0].Size}); got != "new0" || wants {
			t.Errorf("with the digest alone, %q holds; asking again: %v", got, wants)
		}
	}
}

func (r *rig) knows(service string) bool {
	_, known := r.Follow(service)
	select {
	case <-known:
		return true
	default:
		return false
	}
}

func TestAMessageWithNoRulesEndsThem(t *testing.T) {
	r := ruled(t, schema.Rule{Name: "cap", Per: schema.PerCaller, Limit: 1})
	r.want("by the rule", r.burst("eats", 100), 1, 1)
	r.Apply(r.now, ratios(time.Minute, schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 0.5}))
	r.want("by the ratio", r.burst("eats", 100), 49, 51)
	r.want("named gates", int(r.namedGates.Load()), 0, 0)
}

func TestRulesFailOpen(t *testing.T) {
	rules := []schema.Rule{{Name: "cap", Callers: eatsOnly}}
	for name, c := range map[string]struct {
		event func(*rig)
		holds time.Duration
	}{
		"at expiry":                 {func(*rig) {}, time.Minute},
		"disconnected":              {func(r *rig) { r.Disconnected(r.now) }, doubtTTL},
		"a refusal, and no answer":  {func(r *rig) { r.burst("eats", 1) }, doubtTTL + pace.Look},
		"disconnected, and renewed": {func(r *rig) { r.Disconnected(r.now); r.Apply(r.now, control(rules)) }, time.Minute},
		"an old refusal is no cause for doubt": {func(r *rig) {
			brief := control(rules)
			brief.TTLMillis = doubtTTL.Milliseconds()
			r.Apply(r.now, brief)
			r.run(100 * time.Millisecond)
			r.burst("eats", 1)
			r.step(pace.Look)
			r.step(3 * time.Second) // so the next report has no rate to go with the refusal
			r.Apply(r.now, control(rules))
		}, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			r := ruled(t, rules...)
			c.event(r)
			r.run(c.holds - pace.Look)
			if r.burst("eats", 1) != 0 || r.FailingOpen() {
				t.Error("open a look too early")
			}
			r.run(pace.Look)
			if r.burst("eats", 10) != 10 || !r.FailingOpen() {
				t.Error("not open")
			}
		})
	}
}

func TestDoubtAsksTheControllerAtOnce(t *testing.T) {
	r := ruled(t, capAt(1))
	r.run(2 * time.Second)
	var asked bool
	r.onService = func(s *wire.ServiceReport) { asked = s.WantsRatios }
	r.burst("eats", 2)
	r.step(pace.Look)
	if !asked {
		t.Error("a refusal under a long-lived broadcast asked for nothing")
	}
}

func TestDecideWithRulesNeitherAllocatesNorTakesTheMetersLock(t *testing.T) {
	r := ruled(t, slices.Concat(layered, []schema.Rule{{Name: "each", Per: schema.PerCaller, Limit: 1e6}, {Name: "fair", Shed: schema.ShedFair, Limit: 50}})...)
	r.burst("eats", 1)
	for i := range 2 * wire.MaxBuckets {
		r.Decide("maps", strconv.Itoa(i), strconv.Itoa(i), 0)
	}
	r.burst("overflowed", 1)
	r.mu.Lock() // A Decide that locks now never returns.
	defer r.mu.Unlock()
	for _, caller := range []string{"eats", "overflowed"} {
		// Each run passes by the mark and by the clock, and is refused.
		if n := testing.AllocsPerRun(20, func() { r.wait(time.Second); r.burst(caller, 100) }); n != 0 {
			t.Errorf("%s: %v allocations", caller, n)
		}
	}
}

func TestPartsMeetTheirRulesInOneOrder(t *testing.T) {
	r := ruled(t, capAt(10), schema.Rule{Name: "narrow", Procedures: schema.Patterns{"/b"}, Limit: 3})
	got := map[[2]string]int{}
	for range 20 {
		parts := []Part{{Caller: "eats", Procedure: "/a", Cost: 1}, {Procedure: "/b", Cost: 1}}
		r.DecideParts("maps", parts)
		got[[2]string{parts[0].Rule, parts[1].Rule}]++
	}
	if want := (map[[2]string]int{{}: 3, {"", "narrow"}: 17}); !maps.Equal(got, want) {
		t.Errorf("dropped by %v, want %v", got, want)
	}
	r.want("left of the broad limit", r.burst("rides", 100), 7, 7)
}

func TestARefusedPeekSpendsNothingOfTheOtherParts(t *testing.T) {
	r := ruled(t, capAt(10), schema.Rule{Name: "block", Procedures: schema.Patterns{"/b"}})
	parts := []Part{{Caller: "eats", Procedure: "/a", Cost: 5}, {Procedure: "/b"}}
	r.DecideParts("maps", parts)
	if parts[0].Outcome != Admitted || parts[1].Rule != "block" {
		t.Errorf("decided %+v", parts)
	}
	r.want("left", r.burst("rides", 100), 10, 10)
}

func TestDropRatioAndRecordFollowTheAllowances(t *testing.T) {
	r, name := newRig(t, "maps"), inMaps("eats", "/geocode")
	r.Apply(r.now, control(append(slices.Clone(layered), schema.Rule{Name: "block", Callers: schema.Patterns{"bot"}}),
		cut(wire.Group{Rule: "narrow"}, 25, 50), cut(wire.Group{Rule: "broad"}, 10, 40), cut(wire.Group{Rule: "trial"}, 4, 8)))
	for caller, want := range map[string]float64{"eats": 0.875, "rides": 0.75, "bot": 1} {
		if got := r.DropRatio(inMaps(caller, "/geocode")); got != want {
			t.Errorf("%s has the ratio %v, want %v", caller, got, want)
		}
	}
	passed := map[string]uint64{}
	r.onService = func(s *wire.ServiceReport) {
		for _, g := range s.Groups {
			passed[g.Rule] += g.Passed
		}
	}
	r.Record(name, 80, true, 0)
	r.Record(name, 560, false, 0)
	r.close()
	if want := (map[string]uint64{"narrow": 320, "broad": 80, "trial": 40}); !maps.Equal(passed, want) {
		t.Errorf("passed %v, want %v", passed, want)
	}
	if want := (wire.Counts{Offered: 640, Dropped: 560, ShadowDropped: 40}); r.reported != want {
		t.Errorf("reported %+v, want %+v", r.reported, want)
	}
}

func TestRecordEmptiesTheCeilingButLeavesNoDebt(t *testing.T) {
	r := ruled(t, capAt(10))
	r.Record(inMaps("eats", "/geocode"), 1000, true, 0)
	r.want("at once", r.burst("eats", 100), 0, 0)
	r.run(time.Second)
	r.want("a second later", r.burst("eats", 100), 10, 10)
}

func TestDecideManyPassesWhatDecideWould(t *testing.T) {
	for _, limit := range []float64{0, 0.2, 1, 7, 300} {
		one, many, name := ruled(t, capAt(limit)), ruled(t, capAt(limit)), inMaps("eats", "/geocode")
		var counts wire.Counts
		var blamed uint64
		for range 4 * looksASecond {
			counts = counts.Plus(many.DecideMany(exactly(name), 20, 0, func(_ Outcome, _ string, n uint64) { blamed += n }))
			many.step(pace.Look)
		}
		if got, want := int(counts.Offered-counts.Dropped), one.steady("eats", 20, 4*time.Second); got != want || blamed != counts.Dropped {
			t.Errorf("limit %v: %d passed, want %d; %d of %d drops have a rule", limit, got, want, blamed, counts.Dropped)
		}
	}
}
