package configurator

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/rulestore"
)

func TestPlanExplainsAndWritesNothing(t *testing.T) {
	t.Parallel()
	r := importedRig(t, "service: maps\nname: usual\ngenerate: [service, caller, procedure, pair]")
	r.had(28*day, flow{rate: 100}, flow{"rides", "/geocode", "", 50})
	plan, err := r.Plan(t.Context())
	r.must(err)
	if plan.Changes() != 6 || len(r.all()) != 0 {
		t.Fatalf("planned %d changes, and stored %d rules", plan.Changes(), len(r.all()))
	}
	r.must(r.Apply(t.Context(), plan))
	for name, limit := range map[string]float64{whole: 180, "rlc:procedure:/geocode": 180, "rlc:caller:rides": 60, "rlc:pair:rides:/geocode": 60} {
		r.want(name, rulestore.StageSoaking, limit)
	}
	want := "Policy usual (history): the 28-day peak of 100/s at " + stamp(r.now().Add(-28*day)) + " (an imported mean), plus 20% headroom."
	if got := r.want(eats, rulestore.StageSoaking, 120).Reason; got != want {
		t.Errorf("the reason is %q, want %q", got, want)
	}

	revision := r.document().Revision
	r.pass(time.Hour, flow{rate: 102}, flow{"rides", "/geocode", "", 50})
	if r.step(); r.document().Revision != revision {
		t.Error("a change of 2% was written")
	}
	r.pass(time.Hour, flow{rate: 110}, flow{"rides", "/geocode", "", 40})
	r.step(Raise, Raise)
	r.want(eats, rulestore.StageSoaking, 132)
}

func TestWhatGetsNoRule(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps")
	r.had(28*day, flow{rate: 100}, flow{"bot-*", "*", "", 100}, flow{"a*b", "/x", "", 100}, flow{"rides", "/eta", "", 100})
	r.had(2*day, flow{"new", "/x", "", 100})
	r.had(time.Second, flow{"scanner", "/.env", "", 500})
	mine := schema.Rule{Name: "rlc:pair:rides:/eta", Limit: 7}
	r.byHand(mine)
	before := r.document().Rules[0]

	said := notes(r.step(Add))
	r.want(eats, rulestore.StageSoaking, 120)
	contains(t, said, "a person's rule has the name: "+mine.Name, "no rule can name that caller or procedure: rlc:pair:a%2Ab:/x", "too little history: rlc:pair:new:/x")
	if strings.Contains(said, "scanner") || strings.Contains(said, "bot") {
		t.Errorf("junk is worth no note: %s", said)
	}
	if after := r.document().Rules[1]; !reflect.DeepEqual(before, after) {
		t.Errorf("a person's rule became %+v", after)
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	part := rapid.Custom(func(t *rapid.T) string {
		stem := strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 110}).Draw(t, "length"))
		return stem + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", ":", "/", "%2F", "%", " ", "+", "é", "@", "\n"}), 0, 2).Draw(t, "rest"), "")
	})
	owners := map[string]target{}
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			scope := rapid.SampledFrom([]schema.Scope{schema.ScopeGlobal, schema.ScopeZonal}).Draw(t, "scope")
			one := target{names{part.Draw(t, "caller"), part.Draw(t, "procedure")}, scope}
			name := one.ruleName()
			if err := (&schema.RuleSet{Service: "maps", Rules: []schema.Rule{{Name: name}}}).Validate(); err != nil {
				t.Fatal(err)
			}
			if other, taken := owners[name]; taken && other != one {
				t.Fatalf("%q and %q are both %s", one, other, name)
			}
			owners[name] = one
		}
	})
}

func TestFailoverRoom(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, scope string
		rates       map[schema.Zone]float64
		need        float64
	}{
		{"alone", "zonal", map[schema.Zone]float64{"us/a": 100}, 100},
		{"two regions", "regional", map[schema.Zone]float64{"us/a": 60, "us/b": 40, "eu/a": 50}, 150},
		{"three regions", "regional", map[schema.Zone]float64{"us/a": 100, "eu/a": 100, "ap/a": 100}, 150},
		{"a zone fails", "zonal", map[schema.Zone]float64{"us/a": 100, "us/b": 60, "us/c": 50}, 140},
		{"a region fails", "zonal", map[schema.Zone]float64{"us/a": 100, "eu/a": 40, "eu/b": 40}, 180},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, "service: maps\ngenerate: service\nscope: "+c.scope)
			for zone, rate := range c.rates {
				r.had(8*day, flow{zone: zone, rate: rate})
			}
			r.step(Add)
			why := r.want("rlc-"+c.scope+":service", rulestore.StageSoaking, 1.2*c.need).State.Why
			if why.Peak != 100 || max(why.Failover, 1) != c.need/100 {
				t.Errorf("the reason is %+v", why)
			}
		})
	}
}

func TestTheHeaviestGetTheRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nmin_history: 1d")
	var people []schema.Rule
	for i := range 980 {
		people = append(people, schema.Rule{Name: fmt.Sprint("mine-", i), Limit: 1e6})
	}
	r.byHand(people...)
	var flows []flow
	for i := range 30 {
		flows = append(flows, flow{fmt.Sprint("c", i), "/x", "", float64(100 + i)})
	}
	r.had(2*day, flows...)
	contains(t, notes(r.step(slices.Repeat([]Action{Add}, 17)...)), "holds no more", "rlc:pair:c0:/x", "and 10 more")
	r.want("rlc:pair:c13:/x", rulestore.StageSoaking, 1.2*113)
	r.step()
	r.stopHistory()
	r.step()
}

func TestLargeRulesStayWithinTheStoresSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nkind: forecast\nmin_history: 1d\nwindow: 7d")
	var flows []flow
	for i := range 400 {
		flows = append(flows, flow{fmt.Sprint(strings.Repeat("c", 120), i), strings.Repeat("<", 250), "", 1234.56})
	}
	r.had(2*day, flows...)
	plan, err := r.Sync(t.Context())
	r.must(err)
	contains(t, notes(plan), "holds no more")
	if n := len(r.all()); n < 200 || n == 400 {
		t.Errorf("stored %d rules", n)
	}
	r.step()
}

func TestForecastWritesASchedule(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nkind: forecast\nrollout: {soak: 0s, watch: 0s}")
	r.wait(-14 * day)
	for range 14 {
		r.pass(12*time.Hour, flow{rate: 100})
		r.pass(12*time.Hour, flow{rate: 50})
	}
	r.step(Add)
	rule := r.all()[0]
	busy, quiet := rule.LimitAt(r.now().Add(6*time.Hour)), rule.LimitAt(r.now().Add(18*time.Hour))
	if rule.Limit != slices.Max(rule.Schedule.Limits) || busy != rule.Limit || quiet > 0.6*busy {
		t.Fatalf("the limit is %g, with %g by day and %g by night", rule.Limit, busy, quiet)
	}

	// Renewing the schedule on stale history would lower the nights that it no longer covers.
	r.wait(40 * time.Hour)
	_, err := r.Sync(t.Context())
	r.must(err)
	later := r.all()[0]
	for ahead := time.Duration(0); ahead < 3*day; ahead += time.Hour {
		if at := r.now().Add(ahead); later.LimitAt(at) < rule.LimitAt(at) {
			t.Fatalf("in %v the limit fell from %g to %g", ahead, rule.LimitAt(at), later.LimitAt(at))
		}
	}
}

func TestNothingFallsWithoutFreshHistory(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	r.policy("service: maps\nceiling: 110")
	r.stopHistory()
	if plan := r.step(); plan.HistoryError == "" || !plan.Services[0].Stale {
		t.Errorf("with history down, got %+v", plan)
	}
	r.serveHistory()
	r.wait(2 * time.Hour)
	contains(t, notes(r.step()), "history ends at", "no limit falls")
	r.wait(60 * day)
	r.step()
	r.want(eats, rulestore.StageEnforced, 120)

	r.had(28*day, flow{rate: 100})
	r.step(Lower)
	contains(t, r.want(eats, rulestore.StageEnforced, 110).Reason, "cut to the ceiling")
}

func TestFixedNeedsNoHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nkind: fixed\nquota: 500\ngenerate: caller\ncallers: [partner]\nrollout: {soak: 0s}")
	r.stopHistory()
	r.step(Add)
	r.step(Promote)
	contains(t, r.want("rlc:caller:partner", rulestore.StageEnforced, 500).Reason, "a quota of 500/s")
}

func TestPeoplesQuotasAndExceptionsChangeNoPlanAndAreKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nkind: fixed\nquota: 500\ngenerate: caller\ncallers: [partner]\nrollout: {soak: 0s}")
	r.byHand(schema.Rule{Name: "daily", Callers: schema.Patterns{"partner"}, Quota: &schema.Quota{Count: 9, Window: schema.Day}},
		schema.Rule{Name: "others", Except: []schema.Exception{{Callers: schema.Patterns{"partner"}}}})
	before := r.document().RulesOf(rulestore.SourceFile)
	r.step(Add)
	r.step(Promote)
	r.want("rlc:caller:partner", rulestore.StageEnforced, 500)
	if edits := rulestore.Diff(before, r.document().RulesOf(rulestore.SourceFile)); len(edits) > 0 {
		t.Errorf("it changed %+v", edits)
	}
}

func TestRemoval(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	r.byHand(schema.Rule{Name: "mine", Limit: 7})

	// Another team's files know nothing of this service.
	own := r.file
	r.file = filepath.Join(t.TempDir(), "theirs.yaml")
	r.policy("service: other")
	contains(t, notes(r.step()), "left alone", own)
	r.file = own

	r.policy("defaults: {headroom: 20%}")
	r.step()
	r.must(os.WriteFile(own, nil, 0o600))
	if _, err := New(Config{}, own, nil, r.rules, nil, nil); err == nil {
		t.Error("an empty file was taken")
	}

	r.policy("service: maps\ngenerate: service")
	r.step(Remove, Add)
	r.policy("service: other")
	r.step(Remove)
	if rules := r.document().Rules; len(rules) != 1 || rules[0].Name != "mine" {
		t.Errorf("left %+v", rules)
	}
}

func TestAStalePlanIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps")
	r.had(28*day, flow{rate: 100})
	old, err := r.another().Plan(t.Context())
	r.must(err)
	r.step(Add)
	r.approve(eats)
	if err := r.Apply(t.Context(), old); !errors.Is(err, rulestore.ErrStale) {
		t.Errorf("got %v", err)
	}
	r.want(eats, rulestore.StageEnforced, 120)
}

func TestCopiesTakeEachStepOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 1h, regions: [eu, ap, us]}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.pass(time.Hour, flow{rate: 100})
	before := r.document().Revision
	var copies sync.WaitGroup
	for range 4 {
		c := r.another()
		copies.Go(func() {
			if _, err := c.Sync(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	copies.Wait()
	if in := r.all()[0].EnforceIn; r.document().Revision != before+1 || !slices.Equal(in, schema.Places{"eu"}) {
		t.Errorf("%d writes left it enforced in %v", r.document().Revision-before, in)
	}
}

func TestNewerStateIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	doc := r.document()
	doc.Rules[0].State.Version++
	r.must(r.rules.Generate(t.Context(), doc, doc.Rules, ""))
	r.policy("service: maps\ngenerate: none")
	contains(t, notes(r.step()), "upgrade grl")
}
