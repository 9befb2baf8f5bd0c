package core

import (
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestCeilingIsExactFromTheFirstRequest(t *testing.T) {
	r := ruled(t, capAt(10))
	r.want("of 100 in a row", r.burst("eats", 100), 10, 10)
	r.run(500 * time.Millisecond)
	r.want("half a second later", r.burst("rides", 100), 5, 5)
	r.run(2 * time.Second)
	r.Apply(r.now, control([]schema.Rule{capAt(10)}))
	r.want("after a rest", r.burst("eats", 100), 10, 10)
	r.want("in 4 s of overload", r.steady("eats", 5, 4*time.Second), 39, 39)
}

func TestCeilingIsExactFromManyGoroutines(t *testing.T) {
	for _, shed := range []schema.Shed{"", schema.ShedFair} {
		r := ruled(t, schema.Rule{Name: "cap", Limit: 5000, Shed: shed})
		var served atomic.Int64
		var workers sync.WaitGroup
		for w := range 16 {
			workers.Go(func() { served.Add(int64(r.burst(strconv.Itoa(w%4), 2000))) })
		}
		workers.Wait()
		r.want("served", int(served.Load()), 5000, 5000)
	}
}

func TestTrafficAtTheLimitLosesNothingWhenLooksAreLate(t *testing.T) {
	for _, batch := range []int{1, 10, 100} {
		for _, lookEvery := range []int{25, 130, 990, 3000} {
			r := ruled(t, capAt(100))
			served := 0
			for ms := 1; ms <= 10_000; ms++ {
				r.wait(time.Millisecond)
				if ms%lookEvery == 0 {
					r.step(0)
				}
				if ms%(10*batch) == 0 {
					served += r.burst("eats", batch)
				}
			}
			if served != 1000 {
				t.Errorf("batches of %d, a look every %d ms: %d of 1000 were served", batch, lookEvery, served)
			}
		}
	}
}

func TestCostAboveTheLimitPassesWhenFullAndLeavesABoundedDebt(t *testing.T) {
	for cost, shut := range map[uint64]time.Duration{1000: 9 * time.Second, 1<<32 - 1: pace.LongestDebt} {
		r := ruled(t, capAt(100))
		passes := func(cost uint64) bool {
			r.Apply(r.now, control([]schema.Rule{capAt(100)}))
			outcome, _ := r.Decide("maps", "eats", "/geocode", cost)
			return outcome == Admitted
		}
		if !passes(1) || passes(cost) {
			t.Fatalf("a cost of %d passed, though the bucket was not full", cost)
		}
		r.step(pace.Look)
		if !passes(cost) {
			t.Fatalf("a cost of %d did not pass a full bucket", cost)
		}
		start := r.now.Mono
		for !passes(1) && r.now.Mono < time.Hour {
			r.step(pace.Look)
		}
		r.want("ms of debt", int((r.now.Mono - start - shut).Milliseconds()), 0, 50)
	}
}

func TestLimitBelowOneASecond(t *testing.T) {
	r := ruled(t, capAt(0.5))
	r.want("served in 4 s", r.steady("eats", 1, 4*time.Second), 2, 2)
}

func TestChangedLimit(t *testing.T) {
	for name, c := range map[string]struct {
		from, to                  float64
		spent, atOnce, nextSecond int
	}{
		"raised":                {10, 100, 10, 90, 100},
		"lowered":               {100, 10, 0, 10, 10},
		"lowered when empty":    {100, 10, 100, 0, 10},
		"lowered far when busy": {100_000, 10, 2000, 10, 10},
		"to 0":                  {100, 0, 5, 0, 0},
		"from 0":                {0, 10, 5, 10, 10},
	} {
		t.Run(name, func(t *testing.T) {
			r := ruled(t, capAt(c.from))
			r.burst("eats", c.spent)
			r.Apply(r.now, control([]schema.Rule{capAt(c.to)}))
			r.want("at once", r.burst("eats", 1000), c.atOnce, c.atOnce)
			r.run(time.Second)
			r.want("a second later", r.burst("eats", 1000), c.nextSecond, c.nextSecond)
		})
	}
}

func TestLimitZeroPassesNothing(t *testing.T) {
	r := ruled(t, capAt(0))
	r.want("served", r.steady("eats", 3, 2*time.Second), 0, 0)
	for _, cost := range []uint64{0, 1 << 31} {
		if outcome, rule := r.Decide("maps", "new", "/geocode", cost); outcome != Dropped || rule != "cap" {
			t.Errorf("cost %d: outcome %d by %q", cost, outcome, rule)
		}
	}
}

func TestAskingSpendsNothing(t *testing.T) {
	r := ruled(t, capAt(2))
	ask := func() Outcome { outcome, _ := r.Decide("maps", "eats", "/geocode", 0); return outcome }
	if ask() != Admitted || r.burst("eats", 5) != 2 || ask() != Dropped {
		t.Error("a cost of 0 spent a token, or got the wrong answer")
	}
}

func TestCountersMayWrap(t *testing.T) {
	r := ruled(t, capAt(100))
	g := r.place(nameOf(inMaps("eats", "/geocode"))).verdict.Load().gates[0]
	const nearTheEnd = 1<<64 - 150
	g.passed.Store(nearTheEnd)
	g.charged, g.toldPassed = nearTheEnd, nearTheEnd
	g.setMark()
	r.want("served", r.steady("eats", 10, 3*time.Second), 397, 400)
}

func TestProtectedTrafficDoesNotLoseToTheCeiling(t *testing.T) {
	for name, c := range map[string]struct {
		rule  schema.Rule
		heavy wire.Group
	}{
		"a top tier":     {schema.Rule{Name: "cap", Limit: 400, Priority: []schema.Tier{{Callers: schema.Patterns{"light"}}}}, wire.Group{Rule: "cap", Tier: 1}},
		"a light caller": {schema.Rule{Name: "cap", Limit: 400, Shed: schema.ShedFair}, wire.Group{Rule: "cap", Caller: "heavy"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := ruled(t, c.rule)
			// The allowance is too large, as it is when the light traffic has just grown.
			m := control([]schema.Rule{c.rule}, cut(c.heavy, 400, 4000))
			m.Control.Clients = 1
			heavy, light := 0, 0
			for look := range 8 * looksASecond {
				if look == 3*looksASecond {
					heavy, light = 0, 0
				}
				heavy += r.burst("heavy", 100)
				light += r.burst("light", 2)
				r.step(pace.Look)
				if look%looksASecond == 10 {
					r.Apply(r.now, m)
				}
			}
			r.want("light", light, 400, 400)
			r.want("heavy", heavy, 1550, 1650)
		})
	}
}

// The race detector is the judge here, with the rig's check of each report.
func TestEveryWayInRunsBesideLooksSweepsAndNewRules(t *testing.T) {
	r := newRig(t, "maps")
	var (
		workers sync.WaitGroup
		stop    atomic.Bool
		sent    atomic.Uint64
	)
	for _, send := range []func(caller string){
		func(caller string) { r.Decide("maps", caller, "/geocode", 1) },
		func(string) { r.Decide("maps", "eats", "/geocode", 1) },
		func(caller string) {
			r.DecideParts("maps", []Part{{Caller: caller, Cost: 1}, {Procedure: "/a", Cost: 1}})
		},
		func(caller string) { r.Record(inMaps(caller, "/b"), 1, r.DropRatio(inMaps(caller, "/b")) < 0.5, 0) },
	} {
		workers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				send(strconv.Itoa(i % 2000))
				if sent.Add(1)%100 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	for round := 0; round < 40 || sent.Load() < 20_000; round++ {
		r.Apply(r.now, control([]schema.Rule{
			{Name: "each", Per: schema.PerCaller, Limit: float64(round / 2 % 5)},
			{Name: "fair", Shed: schema.ShedFair, Limit: float64(100 + round/2)},
		}, cut(wire.Group{Rule: "fair"}, 10, float64(10+round%3))))
		r.step([]time.Duration{pace.Look, 400 * time.Millisecond, time.Second, pace.Look, pace.Look, 2 * bucketIdle}[round%6])
		runtime.Gosched()
	}
	stop.Store(true)
	workers.Wait()
	r.close()
	if r.reported.Offered != sent.Load() || r.namedGates.Load() != 0 {
		t.Errorf("%d of %d requests were reported, and %d gates are left", r.reported.Offered, sent.Load(), r.namedGates.Load())
	}
}
