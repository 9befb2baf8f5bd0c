package controller

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestAllocate(t *testing.T) {
	all := math.Inf(1)
	for name, c := range map[string]struct {
		tiers [][]float64
		want  []float64
	}{
		"one demand is cut to the limit": {[][]float64{{116}}, []float64{100}},
		"demands that just fit":          {[][]float64{{60, 40}}, []float64{all}},
		"small demands are met in full":  {[][]float64{{500, 10, 200, 20}}, []float64{35}},
		"a tier gets what is left":       {[][]float64{{70}, {50, 10}, {5}}, []float64{all, 20, 0}},
		"an empty tier takes nothing":    {[][]float64{nil, {300, 300}}, []float64{all, 50}},
		"nothing is left for a newcomer": {[][]float64{{100}, nil}, []float64{all, 0}},
	} {
		if got := allocate(100, c.tiers); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// A trial is one budget with a limit of 1000, and one group. Its clock is its own,
// so a test says exactly what each evaluation sees.
type trial struct {
	*budget
	t       *testing.T
	now     time.Duration
	recheck time.Duration
}

func newTrial(t *testing.T) *trial {
	x := &trial{t: t, budget: newBudget(budgetKey{}, 1, 0, 1000)}
	x.seconds(10, heard(800), 800) // which leaves the bucket full
	return x
}

// heard is a steady rate from clients that have just reported.
func heard(rate float64) traffic { return trafficOf(fresh(wire.Group{}, rate), 0) }

// unheard is a steady rate from clients that may have died since they reported.
func unheard(rate float64) traffic {
	t := heard(rate)
	t.freshRate, t.proven = 0, 0
	return t
}

func (x *trial) pass(after time.Duration, t traffic, passed float64) {
	x.now += after
	x.clear(x.now)
	x.spent, x.tiers[0][0].traffic = passed, t
	x.recheck = x.settle(x.now, 1000, false)
}

func (x *trial) seconds(n int, t traffic, passed float64) {
	for range n {
		x.pass(time.Second, t, passed)
	}
}

func (x *trial) allowance() *wire.Allowance { return x.tiers[0][0].allowance }

// expect checks the state, and that the allowance agrees with it.
func (x *trial) expect(want string) {
	x.t.Helper()
	got := "open"
	if x.over {
		got = "over"
	} else if x.held(x.now) {
		got = "held"
	}
	if a := x.allowance(); got != want || a.Over() != (want == "over") || (a == nil) != (want == "open") {
		x.t.Fatalf("at %v it is %s with %+v, want it %s", x.now, got, a, want)
	}
}

func (x *trial) expectRate(want float64) {
	x.t.Helper()
	if a := x.allowance(); a == nil || math.Abs(a.Rate-want) > 1e-6 {
		x.t.Fatalf("at %v the allowance is %+v, want a rate of %g", x.now, a, want)
	}
}

func TestADeadClientsRateStartsNoDrops(t *testing.T) {
	x := newTrial(t)
	// Half of the traffic has moved to another client, and is reported by both.
	both := heard(800)
	both.add(unheard(400))
	for range 12 {
		x.pass(100*time.Millisecond, both, 80)
		x.expect("open")
	}
	x.seconds(3, heard(800), 800)
	x.expect("open")
}

func TestARateThatNoCountBearsOutStartsNoDrops(t *testing.T) {
	x := newTrial(t)
	for range 10 {
		x.pass(time.Second, unheard(5000), 1000)
		x.expect("open")
	}
	if !x.unsure {
		t.Error("it has no wish for fresher reports")
	}
}

func TestOldTotalsProveNothing(t *testing.T) {
	c := fresh(wire.Group{}, 1000)
	for age, want := range map[time.Duration][2]float64{100 * time.Millisecond: {800, 1000}, 101 * time.Millisecond: {0, 1000}, askGap + 1: {0, 0}} {
		if got := trafficOf(c, age); [2]float64{got.proven, got.freshRate} != want {
			t.Errorf("after %v: %+v, want %v proven and fresh", age, got, want)
		}
	}
}

func TestDropsStartOnACountThatChanceDoesNotExplain(t *testing.T) {
	x := newTrial(t)
	surge := heard(4000)
	surge.lastSecond, surge.recent, surge.proven = 1300, 1100, 1100
	x.pass(100*time.Millisecond, surge, 400)
	x.expect("open")
	surge.lastSecond, surge.recent, surge.proven = 1340, 1140, 1140
	x.pass(10*time.Millisecond, surge, 40)
	x.expect("over")
	if a := *x.allowance(); a != (wire.Allowance{Rate: 1000, Demand: 4000, Drop: 0.75, Pass: a.Pass}) || a.Pass < 0.25 {
		t.Errorf("got %+v, want 1000 of 4000", a)
	}
}

func TestAMildOverloadIsCutOnceItHasEmptiedTheBucket(t *testing.T) {
	x := newTrial(t)
	x.seconds(8, heard(1100), 1100) // 300 in the first, as it may all have come at the end
	x.expect("open")
	x.seconds(1, heard(1100), 1100)
	x.expect("over")
}

func TestARefusalStartsDropsOnlyOverTheLimit(t *testing.T) {
	for rate, want := range map[float64]string{990: "open", 1100: "over"} {
		x := newTrial(t)
		x.refused = true
		x.seconds(1, heard(rate), 990)
		x.expect(want)
	}
}

func TestADebtIsRepaidAndBounded(t *testing.T) {
	x := newTrial(t)
	x.seconds(1, heard(4000), 2360)
	x.expectRate(800) // 560 are owed, of which 200 are let be
	x.seconds(1, heard(4000), 820)
	x.expectRate(900)
	x.seconds(1, heard(4000), 1e6)
	x.expectRate(1000 / 1.8) // what leaks as an overload begins costs at most a second's worth

	x.seconds(5, heard(4000), 1e6)
	x.expectRate(0)
	x.seconds(1, heard(4000), 0)
	x.expectRate(1000 / 1.8) // and one that lasts at most two
	x.seconds(1, heard(4000), 0)
	x.expectRate(1000)
	x.seconds(5, heard(4000), 0)
	x.expectRate(1000) // savings do not raise it
}

func TestADebtDoesNotCutTrafficThatIsWithinTheLimit(t *testing.T) {
	x := newTrial(t)
	x.seconds(5, heard(4000), 4000)
	x.seconds(1, heard(500), 500)
	x.expect("held")
}

func TestAnOversizedCostShutsTheBudgetUntilItIsPaid(t *testing.T) {
	for cost, want := range map[float64]time.Duration{10_000: 10 * time.Second, 1e12: pace.LongestDebt + time.Second} {
		x := newTrial(t)
		x.seconds(2, traffic{}, 0)
		one := heard(cost)
		one.cost = cost
		x.pass(0, one, cost)
		if x.recheck != want || x.allowance().Ratio() != 0 || x.allowance().Pass != 0 {
			t.Fatalf("a cost of %g gives %+v for %v, want it shut for %v", cost, x.allowance(), x.recheck, want)
		}
		// Every request after it is refused.
		x.seconds(int(want/time.Second)-1, one, 0)
		x.expectRate(0)
		x.seconds(1, one, 0)
		if a := x.allowance(); a.Pass != 1 {
			t.Errorf("once a cost of %g is paid: %+v, want the next request to pass", cost, a)
		}
	}
}

// heldFor has an overload of one second, and returns for how long it is then held.
func (x *trial) heldFor() time.Duration {
	x.t.Helper()
	x.seconds(1, heard(4000), 1000)
	x.expect("over")
	x.seconds(1, heard(100), 100)
	ended := x.now
	for x.held(x.now) {
		x.expect("held")
		x.expectRate(1000)
		x.seconds(1, heard(100), 100)
	}
	x.expect("open")
	return x.now - ended
}

func TestAHoldGrowsWithTheGapBetweenOverloads(t *testing.T) {
	x := newTrial(t)
	for _, step := range []struct{ gap, hold time.Duration }{
		{0, shortestHold}, {10 * time.Second, 15 * time.Second}, {80 * time.Second, longestHold}, {100 * time.Second, shortestHold},
	} {
		for x.now+time.Second < x.wasOver+step.gap {
			x.seconds(1, heard(100), 100)
		}
		if got := x.heldFor(); got != step.hold {
			t.Errorf("after a gap of %v it was held for %v, want %v", step.gap, got, step.hold)
		}
	}
}
