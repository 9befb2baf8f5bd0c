package controller

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// count delivers early totals that have only groups.
func (r *rig) count(clients uint32, counts ...*wire.GroupCount) {
	t := r.write(feed{source: "agg us/a", zone: "us/a", shards: wire.AllShards, clients: clients})
	t.Early, t.Groups = true, counts
	r.deliver(t)
}

func TestSilentClientsAreAskedBeforeAnyDrop(t *testing.T) {
	for _, clients := range []uint32{pace.LargeZone, pace.LargeZone + 1} {
		r := settleGrouped(t, parse(t, limit1000), at(500))
		r.sent = nil
		for range 100 {
			stale := fresh(wire.Group{Rule: "r"}, 4000)
			stale.FreshRate, stale.FreshRecent = 0, 0
			r.count(clients, stale)
			r.wait(10 * time.Millisecond)
		}
		var asks []int64
		for _, m := range r.sent {
			if m.Control.Ask {
				asks = append(asks, m.UptimeMillis-2*settled.Milliseconds())
			}
			if len(m.Control.Allowances) > 0 {
				t.Fatalf("stale reports gave %+v", m.Control)
			}
		}
		want := []int64{0, 250, 500, 750, 1000}
		if clients > pace.LargeZone {
			want = nil
		}
		if !slices.Equal(asks, want) {
			t.Errorf("%d clients were asked at %v ms, want %v", clients, asks, want)
		}

		r.count(clients, fresh(wire.Group{Rule: "r"}, 4000))
		r.wait(2 * evaluationGap)
		r.expectDrop(at(0), 0.75)
	}
}

func TestSteadyTrafficIsNotAsked(t *testing.T) {
	for _, rate := range []float64{990, 4000} {
		r := settleGrouped(t, parse(t, limit1000), at(rate))
		r.sent = nil
		r.run(settled)
		if slices.ContainsFunc(r.sent, func(m *wire.Broadcast) bool { return m.Control.Ask }) {
			t.Errorf("clients were asked about a steady %g", rate)
		}
	}
}

func TestAllowancesDivideTheLimitAmongGroups(t *testing.T) {
	r := settleGrouped(t, parse(t, "name: r, limit: 1000, shed: fair"),
		at(3000), load{"eu/a", "a", "/x", 1000}, load{"eu/a", "b", "/x", 200})
	got := r.latest("us/a").Control
	if len(got.Allowances) != 1 || got.Clients != 20 {
		t.Fatalf("got %+v, want one allowance for 20 clients", got)
	}
	if a := got.Allowances[0]; a.Group != (wire.Group{Rule: "r", Caller: "a"}) || a.Demand != 4000 || !near(a.Rate/4000, 0.2) || !near(a.Drop, 0.8) {
		t.Errorf("got %+v, want 800 of 4000 for a", a)
	}
}

func TestOldAndNewClientsShareABudget(t *testing.T) {
	r := newRig(t, "", parse(t, limit1000))
	r.offer(at(4000))
	for range 10 {
		totals := r.write(r.feeds[0])
		totals.Buckets[0].Grouped, totals.Groups = 0.75, []*wire.GroupCount{fresh(wire.Group{Rule: "r"}, 3000)}
		totals.Groups[0].Passed = 750
		r.deliver(totals)
		r.wait(time.Second)
	}
	r.expectDrop(at(0), 0.75)
}

func TestWhatPassedIsSpentOnceAmongReplicas(t *testing.T) {
	r := newRig(t, "", parse(t, limit1000))
	r.grouped, r.feeds = true, []feed{part("one", 0, 1, 40), part("replica", 0, 1, 40)}
	r.run(2 * settled)
	r.expectDrop(at(0), 0.75)
}

// joinRules returns the rules that a client would have from what was sent.
func (r *rig) joinRules() (rules []schema.Rule) {
	var joiner wire.RulesJoiner
	for _, m := range r.sent {
		if got, whole := joiner.Add(m.Control.Rules); whole {
			rules = got
		}
	}
	return rules
}

func TestRulesAreSentAsTheyStandAndOnlyWhenNeeded(t *testing.T) {
	r := settle(t, parse(t,
		"name: all, schedule: {start: 2030-01-01, step: 1h, limits: [200, 800]}",
		"name: ended, limit: 1, expires: 2029-01-01T00:00:00Z",
		"name: a, callers: [a], limit: 10, expires: 2031-01-01T00:00:00Z"), at(5))
	want := parse(t, "name: a, callers: [a], limit: 10", "name: all, limit: 200")
	if got := r.joinRules(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.sent = nil
	r.run(settled)
	if len(r.sent) == 0 || r.joinRules() != nil {
		t.Error("there was no heartbeat, or it carried the rules")
	}
	prompt := r.write(r.feeds[0])
	prompt.WantsRatios = true
	r.deliver(prompt)
	r.wait(evaluationGap)
	if !reflect.DeepEqual(r.joinRules(), want) {
		t.Errorf("a new client got %+v", r.joinRules())
	}
}

func TestThousandsOfAllowancesAndTheLargestRulesFitNATS(t *testing.T) {
	for _, filler := range []string{"x", `"`} {
		long := func(i, length int) string { return fmt.Sprintf("%05d", i) + strings.Repeat(filler, length-5) }
		each := schema.Rule{Name: long(0, 128), Limit: 123456.789, Per: schema.PerProcedure, Shed: schema.ShedFair}
		rules := []schema.Rule{each, {Name: "block", Callers: schema.Patterns{"bot"}}}
		for i := len(rules); i < bounds.MaxRules; i++ {
			rules = append(rules, schema.Rule{Name: long(i, 128), Limit: 1,
				Callers: schema.Patterns{schema.Pattern(long(i, schema.MaxCallerLen))}, Procedures: schema.Patterns{schema.Pattern(long(i, schema.MaxProcedureLen))}})
		}
		var counts []*wire.GroupCount
		for i := range 5000 {
			counts = append(counts, fresh(wire.Group{Rule: each.Name, Name: long(i, schema.MaxProcedureLen), Caller: long(i, schema.MaxCallerLen)}, 1e6+1e4*float64(i)))
		}
		r := newRig(t, "", rules)
		r.wait(2 * time.Second)
		bot := load{"us/a", "bot", "/x", 1}
		totals := r.write(feed{"agg", "us/a", wire.AllShards, 10, []load{bot}})
		totals.Groups = counts
		r.deliver(totals)
		r.wait(0)
		r.checkSent()
		m := r.latest("us/a")
		if got := m.Control.Allowances; len(got) < 400 || got[0].Group != counts[len(counts)-1].Group() || len(r.joinRules()) != len(rules) {
			t.Errorf("with %q: %d allowances and %d rules, or the heaviest group has none", filler, len(got), len(r.joinRules()))
		}
		// A reader of plain ratios has nothing else to go by.
		r.expectDrop(bot, 1)
	}
}

func TestAnyValidTotalsGiveValidBroadcasts(t *testing.T) {
	count := rapid.Custom(func(t *rapid.T) *wire.GroupCount {
		figure := func() float32 { return pick[float32](t, "figure", 0, 1e-45, 1e-3, 1, 30, 5e6, wire.MaxGroupRate) }
		return &wire.GroupCount{
			Rule: pick(t, "rule", "r0", "r1", "gone"), Name: pick(t, "name", "", "", "a"), Tier: pick[uint32](t, "tier", 0, 1, 1<<32-1), Caller: pick(t, "caller", "", "a", "b"),
			Rate: figure(), LastSecond: figure(), Recent: figure(), Cost: figure(), FreshRate: figure(), FreshRecent: figure(), Age: figure(),
			Passed: uint64(figure()), Refused: rapid.Bool().Draw(t, "refused"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := drawRules(t, 2)
		rules[0].Limit = pick(t, "limit", 1, 20, 1e12)
		r := newRig(t, "", rules)
		r.wait(2 * time.Second)
		for range 30 {
			r.count(10, rapid.SliceOfN(count, 0, 4).Draw(t, "groups")...)
			r.wait(pick(t, "wait", 0, evaluationGap, 300*time.Millisecond, 2*time.Second))
		}
		r.checkSent()
	})
}
