package core

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

var capGroup = wire.Group{Rule: "cap"}

func oneOfFour(rate float64) standing {
	return standing{told: demand{rate: rate, lastSecond: rate}, even: 0.25, cost: 1}
}

func TestGrantOf(t *testing.T) {
	held := wire.Allowance{Rate: 1000, Demand: 600, Pass: 1}
	wasBusy := oneOfFour(0)
	wasBusy.lastShare = 1
	backingOff := oneOfFour(500)
	backingOff.uneven = true
	fewByChance := 1 + pace.Noise(1, 1)
	for name, c := range map[string]struct {
		allowance wire.Allowance
		standing  standing
		want      grant
	}{
		"its part of the demand":         {cut(capGroup, 100, 1000), oneOfFour(400), grant{rate: 40, capacity: 40}},
		"no more than the whole":         {cut(capGroup, 100, 1000), oneOfFour(5000), grant{rate: 100, capacity: 100}},
		"room for two requests":          {cut(capGroup, 1, 1000), oneOfFour(100), grant{rate: 0.1, capacity: 2}},
		"too few requests for a share":   {cut(capGroup, 8, 16), oneOfFour(1), grant{rate: fewByChance, capacity: fewByChance, byRatio: true}},
		"a steady mild overload":         {cut(capGroup, 800, 1000), oneOfFour(500), grant{rate: 400, capacity: 400}},
		"an uneven one saves more":       {cut(capGroup, 800, 1000), backingOff, grant{rate: 400, capacity: 800, peak: peakSecond*400 + 1}},
		"held: an even part of spare":    {held, oneOfFour(0), grant{rate: 100, capacity: 100}},
		"held: its demand and the part":  {held, oneOfFour(300), grant{rate: 400, capacity: 400}},
		"held: where the last burst was": {held, wasBusy, grant{rate: 100, capacity: 400}},
	} {
		got := grantOf(&c.allowance, c.standing)
		off := math.Abs(got.rate-c.want.rate) + math.Abs(got.capacity-c.want.capacity) + math.Abs(got.peak-c.want.peak)
		if !(off < 1e-9) || got.byRatio != c.want.byRatio {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestGrantsAddUpToTheAllowance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rates := rapid.SliceOfN(rapid.Float64Range(denseRequests, 1e6), 1, 50).Draw(t, "rates")
		a := wire.Allowance{Rate: rapid.Float64Range(1, 1e7).Draw(t, "allowed")}
		for _, rate := range rates {
			a.Demand += rate
		}
		a.Pass = min(1, a.Rate/a.Demand)
		a.Drop = 1 - a.Pass
		sum := 0.0
		for _, rate := range rates {
			sum += grantOf(&a, standing{told: demand{rate: rate, lastSecond: rate}, even: 1 / float64(len(rates)), cost: 1}).rate
		}
		if pace.Apart(sum, a.Rate, 1e-9) {
			t.Fatalf("the grants add up to %v of %v", sum, a.Rate)
		}
	})
}

func TestCreditIsSpentExactlyAndEndsWithItsAllowance(t *testing.T) {
	rules := []schema.Rule{capAt(1000)}
	r := ruled(t, rules...)
	r.want("under the ceiling", r.steady("eats", 20, 3*time.Second), 2400, 2400)

	// It has 800 of the 4,000 a second, so a fifth of the limit.
	r.Apply(r.now, control(rules, cut(capGroup, 1000, 4000)))
	r.want("in the second that repays the onset", r.steady("eats", 20, time.Second), 120, 145)
	r.steady("eats", 20, time.Second)
	for range 3 {
		r.Apply(r.now, control(rules, cut(capGroup, 1000, 4000)))
		r.want("in a second of overload", r.steady("eats", 20, time.Second), 197, 203)
	}
	r.want("in 2 s of five times the demand", r.steady("eats", 100, 2*time.Second), 390, 410)

	exempt := cut(capGroup, 1000, 4000)
	exempt.Exempt = true
	r.Apply(r.now, control(rules, exempt))
	r.want("when exempt", r.steady("eats", 20, time.Second), 800, 800)
	r.Apply(r.now, control(rules, cut(capGroup, 1000, 4000)))
	r.Apply(r.now, control(rules))
	r.want("with no allowance", r.steady("eats", 20, time.Second), 800, 800)
}

func TestAHeldAllowanceCapsANewBurst(t *testing.T) {
	r := newRig(t, "maps")
	r.Apply(r.now, control([]schema.Rule{capAt(400)}, wire.Allowance{Group: capGroup, Rate: 400, Pass: 1}))
	r.want("at one client of four", r.burst("eats", 1000), 100, 100)
}

func TestAClientWithFewRequestsDropsByTheRatio(t *testing.T) {
	r := newRig(t, "maps")
	r.Apply(r.now, control([]schema.Rule{capAt(8)}, cut(capGroup, 8, 32)))
	served := 0
	for range 100 {
		served += r.burst("eats", 1)
		r.run(pace.Look * 44)
		r.Apply(r.now, control([]schema.Rule{capAt(8)}, cut(capGroup, 8, 32)))
	}
	r.want("of 100", served, 23, 27)
}

func TestOddAllowancesLeaveNothingBroken(t *testing.T) {
	size := rapid.SampledFrom([]float64{0, math.SmallestNonzeroFloat64, 0.3, 100, wire.MaxGroupRate})
	part := rapid.SampledFrom([]float64{0, 0.5, 1})
	rapid.Check(t, func(t *rapid.T) {
		rules := []schema.Rule{capAt(100)}
		r := ruled(t, rules...)
		for range 8 {
			m := control(rules, wire.Allowance{
				Group: capGroup, Rate: size.Draw(t, "rate"), Demand: size.Draw(t, "demand"), Drop: part.Draw(t, "drop"), Pass: part.Draw(t, "pass"),
			})
			m.Control.Clients = rapid.IntRange(0, 2).Draw(t, "clients")
			r.Apply(r.now, m)
			r.want("in 200 ms", r.steady("eats", 50, 200*time.Millisecond), 0, 120)
			if g := r.byName["maps"].rules.Load().find(capGroup); math.IsNaN(g.credit.tokens + g.shares.share) {
				t.Fatalf("credit %+v, shares %+v", g.credit, g.shares)
			}
		}
		r.Apply(r.now, control(rules))
		r.run(time.Second)
		r.want("afterwards", r.burst("eats", 200), 100, 100)
	})
}
