package configurator

import (
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/streams/rulestore"
)

func TestOneRegionAtATimeAcrossRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {regions: [us], region_gap: 2h}")
	flows := []flow{{zone: "us/a", rate: 50}, {zone: "eu/a", rate: 30}, {zone: "ap/a", rate: 20}}
	r.had(28*day, flows...)
	r.step(Add)
	r.pass(22*time.Hour, flows...)
	for _, want := range []schema.Places{{"us"}, {"us", "ap"}, nil} {
		r.Configurator = r.another()
		r.pass(time.Hour, flows...)
		r.check()
		r.pass(time.Hour, flows...)
		r.check(Promote)
		if got := r.all()[0].EnforceIn; !slices.Equal(got, want) {
			t.Fatalf("enforced in %v, want %v", got, want)
		}
	}
	r.want(eats, rulestore.StageEnforced, 120)
}

func TestASoakWithNoDataIsNotClean(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 10s}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.wait(time.Minute)
	r.check()
	r.pass(20*time.Second, flow{"other", "/x", "", 1})
	r.check()
	r.pass(2*time.Second, flow{rate: 100})
	r.check()
	r.pass(3*time.Second, flow{rate: 100})
	r.check(Promote)
}

func TestApproval(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 1h, approval: true}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	for rule, want := range map[string]string{"": "name the rule, such as " + eats, "typo": `no generated rule is named "typo"`} {
		if _, err := Approve(t.Context(), r.rules, "maps", rule, "ana"); err == nil {
			t.Errorf("approved %q", rule)
		} else {
			contains(t, err.Error(), want)
		}
	}
	r.pass(time.Hour, flow{rate: 100})
	r.check(Wait)
	r.pass(day, flow{rate: 100})
	r.step()
	r.want(eats, rulestore.StageWaiting, 120)
	r.approve("")
	if by := r.want(eats, rulestore.StageEnforced, 120).Author; by != "ana" {
		t.Errorf("changed by %q", by)
	}
}

func TestAFailedSoakSaysWhoAndStartsOver(t *testing.T) {
	t.Parallel()
	for shed, want := range map[string][]rulestore.Hurt{
		"equal": {{Caller: "eats", Procedure: "/geocode", Share: 0.8}, {Caller: "rides", Procedure: "/eta", Share: 0.2}},
		"fair":  {{Caller: "eats", Procedure: "/geocode", Share: 1}},
	} {
		t.Run(shed, func(t *testing.T) {
			r := newRig(t, "service: maps\ngenerate: service\nrollout: {soak: 1h}\nshed: "+shed)
			rides := flow{"rides", "/eta", "", 30}
			r.had(28*day, flow{rate: 70}, rides)
			r.step(Add)
			r.pass(50*time.Minute, flow{rate: 70}, rides)
			r.pass(time.Minute, flow{rate: 120}, rides)
			r.check(FailSoak)
			rule := r.want(whole, rulestore.StageSoaking, 120)
			if s := rule.State.Setback; !slices.Equal(s.Hurt, want) || s.Excess != 30*60 {
				t.Errorf("got %+v", s)
			}
			contains(t, rule.Trouble, "reached 150/s", "would have dropped at least 1800", `"eats" on "/geocode"`, "started over")

			r.pass(59*time.Minute, flow{rate: 70}, rides)
			r.check()
			r.pass(time.Minute, flow{rate: 70}, rides)
			r.check(Promote)
		})
	}
}

func TestASurgeFailsASoak(t *testing.T) {
	t.Parallel()
	for _, length := range []time.Duration{5 * time.Minute, 40 * time.Minute} {
		r := newRig(t, "service: maps\nrollout: {soak: 2h}")
		r.had(28*day, flow{rate: 100})
		r.step(Add)
		r.pass(time.Minute, flow{rate: 150}) // on its way up
		r.pass(length, flow{rate: 1500})
		r.pass(2*time.Hour, flow{rate: 100})
		r.check(FailSoak)
		r.pass(2*time.Hour, flow{rate: 100})
		r.check(Promote)
		r.want(eats, rulestore.StageEnforced, 120)
	}
}

func TestAnotherRulesDropsAreNotBlamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 10s}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	var records []*wire.Record
	for range 10 {
		records = append(records, &wire.Record{Zone: "us/a", Shards: wire.AllShards, Second: r.now().Unix(), Services: []*wire.ServiceRecord{{
			Service: "maps", Buckets: []*wire.BucketRecord{{Caller: "eats", Procedure: "/geocode", Offered: 100, Dropped: 60, ShadowDropped: 30}},
		}}})
		r.wait(time.Second)
	}
	_, err := r.past.Ingest(t.Context(), records, store.Position{})
	r.must(err)
	r.check(Promote)
}

func TestRollbackToTheLastGoodLimit(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	r.policy("service: maps\nceiling: 80")
	r.step(Lower)
	r.pass(2*time.Minute, flow{rate: 100})
	r.check(RollBack)
	rule := r.want(eats, rulestore.StageEnforced, 120)
	contains(t, rule.Reason, "rolled back from 80/s")
	contains(t, rule.Trouble, "last good limit", `"eats"`)

	// It does not flap, however long it waits.
	r.step()
	r.pass(28*time.Minute, flow{rate: 100})
	r.pass(9*day, flow{rate: 100})
	r.step()

	// A person may mean it.
	r.approve(eats)
	r.step(Lower)
	r.pass(time.Hour, flow{rate: 100})
	r.step()
	r.want(eats, rulestore.StageEnforced, 80)
}

func TestAFallIsRetriedOnlyAfterAWeek(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	r.pass(29*day, flow{rate: 50})
	r.step(Lower)
	r.want(eats, rulestore.StageEnforced, 108)
	r.pass(30*time.Minute, flow{rate: 115})
	r.check(RollBack)
	r.pass(6*day, flow{rate: 50})
	r.step()
	r.want(eats, rulestore.StageEnforced, 120)
	r.pass(day, flow{rate: 50})
	r.step(Lower)
}

func TestASurgeUndoesNothing(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	r.policy("service: maps\nceiling: 105")
	r.step(Lower)
	r.pass(time.Minute, flow{rate: 115})
	r.pass(29*time.Minute, flow{rate: 1500})
	r.step()
	r.want(eats, rulestore.StageEnforced, 105)
}

func TestAPromotionThatHurtsReturnsToShadow(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 0s, regions: [eu, us]}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.check(Promote)
	r.pass(time.Minute, flow{rate: 135})
	r.check(RollBack)
	if rule := r.want(eats, rulestore.StageSoaking, 120); !slices.Equal(rule.State.Next, []string{"eu", "us"}) {
		t.Errorf("the regions to come are %v", rule.State.Next)
	}
	r.pass(23*time.Hour, flow{rate: 100})
	r.check()
	r.pass(time.Hour, flow{rate: 100})
	r.check(Promote)
}

func TestAQuotaDropsWhatIsOverIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nkind: fixed\nquota: 10\ngenerate: service")
	r.step(Add)
	r.pass(time.Minute, flow{rate: 100})
	r.check(FailSoak)
	r.pass(time.Minute, flow{rate: 100})
	r.check() // the same failure is not written again so soon
	r.approve(whole)
	r.pass(time.Hour, flow{rate: 100})
	r.step()
	r.want(whole, rulestore.StageEnforced, 10)
}
