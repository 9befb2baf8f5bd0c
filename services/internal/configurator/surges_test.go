package configurator

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/streams/rulestore"
)

// seconds lets time go by with traffic that is known by the second.
func (r *rig) seconds(length time.Duration, flows ...flow) {
	r.t.Helper()
	var traces []store.Trace
	for _, f := range flows {
		traces = append(traces, f.trace(r.now(), length, time.Second))
	}
	r.wait(length)
	_, err := r.past.Import(r.t.Context(), traces...)
	r.must(err)
}

// job lets a period go by that opens with a minute at rate, and then has 100 a second.
func (r *rig) job(period time.Duration, rate float64) {
	r.t.Helper()
	trace := flow{rate: 100}.trace(r.now(), period, time.Minute)
	trace.Samples[0].Offered = uint64(60 * rate)
	r.wait(period)
	_, err := r.past.Import(r.t.Context(), trace)
	r.must(err)
}

func TestAJobThatImportedMeansHidIsNeverPromotedUnseen(t *testing.T) {
	t.Parallel()
	for _, soak := range []string{"1d", "10m", "0s"} {
		t.Run(soak, func(t *testing.T) {
			t.Parallel()
			r := importedRig(t, "service: maps\nrollout: {soak: "+soak+"}")
			r.had(28*day, flow{rate: 3})
			r.step(Add)
			at := r.now().Add(time.Minute)
			r.seconds(time.Minute, flow{rate: 3})
			r.seconds(6*time.Second, flow{rate: 100})
			r.check(FailSoak)
			contains(t, r.want(eats, rulestore.StageSoaking, 3.6).Trouble,
				"reached 100/s at "+stamp(at), "would have dropped at least 578", `"eats" on "/geocode"`, "imported means")

			// The quiet time between two runs is longer than a short soak.
			r.seconds(time.Hour-6*time.Second, flow{rate: 3})
			r.check()
			r.seconds(6*time.Second, flow{rate: 100})
			r.check(FailSoak)
			r.want(eats, rulestore.StageSoaking, 3.6)
		})
	}
}

func TestImportedMeansNeedADayOfRealSeconds(t *testing.T) {
	t.Parallel()
	r := importedRig(t, "service: maps\nrollout: {soak: 1h}")
	r.had(28*day, flow{rate: 3})
	r.step(Add)
	r.pass(day, flow{rate: 3})
	contains(t, notes(r.check()), "a day of real seconds", eats)

	// One real peak above the means makes the limit no safer.
	r.seconds(time.Second, flow{rate: 4})
	r.seconds(time.Hour-time.Second, flow{rate: 3})
	r.step(Raise)
	r.seconds(22*time.Hour, flow{rate: 3})
	r.check()
	r.seconds(time.Hour, flow{rate: 3})
	r.check(Promote)
}

func TestIdleImportedRowsAreNotRealSeconds(t *testing.T) {
	t.Parallel()
	r := importedRig(t, "service: maps\nrollout: {soak: 0s}")
	r.had(28*day, flow{rate: 3})
	r.step(Add)
	r.pass(2*day, flow{rate: 0})
	r.check()
	r.approve(eats)
	r.want(eats, rulestore.StageEnforced, 3.6)
}

func TestTheApproverIsShownWhomASurgeWouldHurt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\ngenerate: service\nshed: fair\nrollout: {soak: 1h, approval: true}")
	usual := flow{rate: 100}
	r.had(28*day, usual)
	r.step(Add)
	r.pass(20*time.Minute, usual)
	// Over its minute the job sends less than the steady caller does.
	r.seconds(2*time.Second, usual, flow{"batch", "/export", "", 500})
	r.seconds(58*time.Second, usual)
	r.check(Update)
	r.check()
	r.pass(39*time.Minute, usual)
	const whom = `from "batch" on "/export" (9`
	contains(t, r.check(Wait).Services[0].Changes[0].Reason, "reached 600/s", whom)
	rule := r.want(whole, rulestore.StageWaiting, 120)
	contains(t, rule.Trouble, "reached 600/s", whom)

	r.pass(20*time.Minute, usual)
	r.pass(time.Minute, usual, flow{"crawler", "/tiles", "", 1900})
	r.check(Update)
	changes, err := Approve(t.Context(), r.rules, "maps", "", "ana")
	r.must(err)
	contains(t, changes[0].Reason, "Approved by ana", "reached 2000/s", `"crawler"`)
	if rule := r.want(whole, rulestore.StageEnforced, 120); rule.State.Watch == nil || rule.Trouble != "" {
		t.Errorf("accepting a surge should leave ordinary traffic watched: %+v", rule.State)
	}
}

func TestASurgeThatReachesHistoryLateIsStillJudged(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 2h}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.pass(90*time.Minute, flow{rate: 100})
	r.wait(30 * time.Minute)
	r.check()
	r.had(30*time.Minute, flow{rate: 1500})
	r.check(FailSoak)

	r = newRig(t, "service: maps\nrollout: {soak: 0s, approval: true}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.wait(10 * time.Second)
	r.check(Wait)
	r.had(10*time.Second, flow{rate: 1500})
	r.check(Update)
	contains(t, r.want(eats, rulestore.StageWaiting, 120).Trouble, "reached 1500/s")
}

// monthEndRig has had 2 a second, and an hour of 200 ten days ago, at the time that it returns.
func monthEndRig(t *testing.T, policy string) (*rig, string) {
	r := newRig(t, "service: maps\n"+policy)
	r.wait(-10 * day)
	r.had(18*day, flow{rate: 2})
	at := stamp(r.now())
	r.pass(time.Hour, flow{rate: 200})
	r.pass(10*day-time.Hour, flow{rate: 2})
	return r, at
}

func TestTheReasonAndThePlanNameWhatWasLeftOut(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"history", "forecast"} {
		r, at := monthEndRig(t, "kind: "+kind+"\nrollout: {soak: 1h}")
		want := "Left out as a surge, and over the limit: 200/s at " + at + "."
		contains(t, r.step(Add).Services[0].Changes[0].Reason, "peak of 2/s", want)
		contains(t, notes(r.step()), eats+": 200/s at "+at)

		r.Configurator = r.another()
		r.pass(time.Hour, flow{rate: 2})
		r.check(Promote)
		if reason := r.all()[0].Reason; !strings.HasSuffix(reason, "headroom. "+want) {
			t.Errorf("once enforced, the reason is %q", reason)
		}
	}
}

func TestABurstOnAnIdleDayIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps")
	r.wait(-4 * day)
	r.had(20*day, flow{rate: 100})
	r.pass(day, flow{rate: 0})
	at := stamp(r.now())
	r.job(time.Minute, 900)
	r.pass(29*time.Minute, flow{rate: 0})
	r.pass(day, flow{rate: 0})
	r.pass(2*day, flow{rate: 100})
	contains(t, r.step(Add).Services[0].Changes[0].Reason, "900/s at "+at)
}

func TestWhatThePlanLeftOutNeedsASoakOrAPerson(t *testing.T) {
	t.Parallel()
	r, _ := monthEndRig(t, "rollout: {soak: 0s}")
	r.step(Add)
	contains(t, notes(r.check()), "soaked cleanly for a day", eats)
	r.stopHistory()
	r.check()
	r.serveHistory()
	r.pass(day, flow{rate: 2})
	r.check(Promote)

	r, at := monthEndRig(t, "generate: service\nrollout: {soak: 0s, approval: true}")
	r.step(Add)
	r.check(Wait)
	contains(t, r.want(whole, rulestore.StageWaiting, 2.4).Trouble, "reached 200/s at "+at, `"eats" on "/geocode"`)
}

func TestASoakAfterARollbackLastsADayEvenIfItFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 0s}")
	r.had(28*day, flow{rate: 100})
	r.step(Add)
	r.check(Promote)
	r.policy("service: maps\nrollout: {soak: 10m}")
	r.pass(time.Minute, flow{rate: 135})
	r.check(RollBack)
	r.pass(time.Hour, flow{rate: 100})
	r.pass(time.Minute, flow{rate: 135})
	r.check(FailSoak)
	r.pass(23*time.Hour, flow{rate: 100})
	r.check()
	r.pass(time.Hour, flow{rate: 100})
	r.check(Promote)
}

func TestARuleThatKeepsDroppingAJobIsRaised(t *testing.T) {
	t.Parallel()
	for period, runs := range map[time.Duration]int{10 * time.Minute: 13, time.Hour: 3, day: 3} {
		t.Run(period.String(), func(t *testing.T) {
			t.Parallel()
			r := enforcedRig(t)
			for range runs - 1 {
				r.job(period, 1000)
			}
			r.step()
			r.job(period, 1000)
			r.step(Raise)
			rule := r.want(eats, rulestore.StageEnforced, 1200)
			contains(t, rule.Reason, "raised for a recurring job")
			contains(t, rule.Trouble, "reached 1000/s", "the limit of 120/s dropped", `"eats"`)
			if alerts := testutil.ToFloat64(r.metrics.rollbacks); alerts != 1 {
				t.Errorf("%g rollbacks were counted", alerts)
			}
			r.job(period, 1000)
			_, err := r.Sync(t.Context())
			r.must(err)
			r.want(eats, rulestore.StageEnforced, 1200)
		})
	}
}

func TestARaiseForAJobLastsAsLongAsTheJob(t *testing.T) {
	t.Parallel()
	for rate, limit := range map[float64]float64{1000: 1200, 100: 120} {
		r := enforcedRig(t)
		for i := range 12 {
			if i < 3 {
				r.job(day, 1000)
			} else {
				r.job(day, rate)
			}
			_, err := r.Sync(t.Context())
			r.must(err)
			if 2 <= i && i < 9 {
				r.want(eats, rulestore.StageEnforced, 1200)
			}
		}
		if rule := r.want(eats, rulestore.StageEnforced, limit); rule.Trouble != "" {
			t.Errorf("it still says %q", rule.Trouble)
		}
	}
}

func TestACeilingKeepsAJobDropped(t *testing.T) {
	t.Parallel()
	r := enforcedRig(t)
	hours := func() {
		for range 3 {
			r.job(time.Hour, 1000)
		}
	}
	hours()
	r.step(Raise)
	r.policy("service: maps\nceiling: 120")
	r.approve(eats)
	r.step(Lower)
	hours()
	contains(t, notes(r.step()), "too little room for a recurring job: "+eats)
	r.want(eats, rulestore.StageEnforced, 120)
}

func TestAttacksRaiseNothing(t *testing.T) {
	t.Parallel()
	for name, attack := range map[string]func(*rig){
		"lasting": func(r *rig) { r.pass(6*time.Hour, flow{rate: 1500}) },
		"uneven times": func(r *rig) {
			for _, minutes := range []int{47, 83, 21, 134, 66, 52} {
				r.job(time.Duration(minutes)*time.Minute, 1500)
			}
		},
		"uneven sizes": func(r *rig) {
			for _, rate := range []float64{300, 5000, 900, 20000} {
				r.job(time.Hour, rate)
			}
		},
		"an hour of pulses": func(r *rig) {
			for range 12 {
				r.job(5*time.Minute, 1500)
			}
		},
		"half of each hour": func(r *rig) {
			for range 4 {
				r.pass(30*time.Minute, flow{rate: 1500})
				r.pass(30*time.Minute, flow{rate: 100})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := enforcedRig(t)
			attack(r)
			contains(t, notes(r.step()), "left out as a surge")
			r.want(eats, rulestore.StageEnforced, 120)
		})
	}
}

func TestBurstsAtRandomAreRarelyTakenForAJob(t *testing.T) {
	t.Parallel()
	const trials = 200
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	for _, count := range []int{5, 20, 100, 400} {
		jobs := 0
		for range trials {
			bursts := make([]burst, count)
			for i := range bursts {
				start := now.Add(-time.Duration(random.IntN(3*24*60)) * time.Minute)
				bursts[i] = burst{start: start, end: start.Add(time.Minute), peak: 1500, blur: time.Minute}
			}
			slices.SortFunc(bursts, func(a, b burst) int { return a.start.Compare(b.start) })
			if findJob(bursts, now) != nil {
				jobs++
			}
		}
		if jobs > trials/100 {
			t.Errorf("%d bursts in three days were a job in %d of %d trials", count, jobs, trials)
		}
	}
}
