package limits_test

import (
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/configurator/backtest"
	. "github.com/grl/grl/services/internal/configurator/backtest/traffictest"
)

const day = 24 * time.Hour

// A trial is one kind on one shape of traffic.
type trial struct {
	*testing.T
	shape   string
	rows    Rows
	options backtest.Options
}

// each runs a test for both kinds on every shape but those skipped.
func each(t *testing.T, days int, enforce bool, skip []string, test func(trial)) {
	t.Parallel()
	for seed, shape := range Shapes() {
		if slices.Contains(skip, shape.Name) {
			continue
		}
		rows := shape.Rows(uint64(seed), days)
		for _, kind := range []string{"history", "forecast"} {
			options := Options(kind, enforce)
			options.Interval = 12 * time.Hour // for speed; a test of its own runs during an attack
			t.Run(shape.Name+"/"+kind, func(t *testing.T) { test(trial{t, shape.Name, rows, options}) })
		}
	}
}

func (t trial) walk(rows Rows) *backtest.Walk { return Walk(t, rows, t.options) }

func (t trial) clipped(rows Rows, from, to int) float64 {
	w := t.walk(rows)
	score, _ := w.Score(w.Policy, Day(from), Day(to))
	return score.Clipped
}

func TestOrdinaryTrafficIsNotClipped(t *testing.T) {
	each(t, 50, false, nil, func(t trial) {
		if clipped := t.clipped(t.rows, 30, 50); clipped > 0.0001 {
			t.Errorf("clipped %.4f%%", 100*clipped)
		}
	})
}

// The limit is enforced from day 7, when the batch has been seen once.
func TestAThrottledWeeklyJobIsLearnt(t *testing.T) {
	t.Parallel()
	rows := shape("weekly batch").Rows(1, 50)
	for _, kind := range []string{"history", "forecast"} {
		trial := trial{t, "", rows, Options(kind, true)}
		if early, late := trial.clipped(rows, 13, 14), trial.clipped(rows, 22, 50); early < 0.1 || late > 0 {
			t.Errorf("%s clipped %g in the second week and %g from the fourth; want much, then nothing", kind, early, late)
		}
	}
}

func TestAttacksTeachNothing(t *testing.T) {
	test := func(t trial) {
		busiest, _ := t.rows.BusiestHour(Day(30))
		later, _ := t.rows.BusiestHour(Day(32))
		attacks := map[string]Rows{
			"in the busiest hour": t.rows.Times(15, busiest, time.Hour),
			"at night":            t.rows.Times(15, Day(30).Add(3*time.Hour), time.Hour),
			"across midnight":     t.rows.Times(15, Day(31).Add(-3*time.Hour), 6*time.Hour),
			"twice":               t.rows.Times(15, busiest, time.Hour).Times(15, later, time.Hour),
			"a retry storm":       t.rows.Times(4, busiest, 2*time.Hour),
		}
		calm := t.walk(t.rows)
		for name, rows := range attacks {
			if rise := MostRise(calm, t.walk(rows)); rise > 0.1 {
				t.Errorf("%s: a limit rose by %.0f%%", name, 100*rise)
			}
		}
	}
	// An hour's attack is too small a part of a daily row to be told apart.
	t.Run("in shadow", func(t *testing.T) { each(t, 42, false, []string{"daily rows"}, test) })
	t.Run("enforced", func(t *testing.T) { each(t, 42, true, []string{"daily rows"}, test) })
}

func TestASmallStormAtAQuietHourTeachesNothing(t *testing.T) {
	each(t, 42, false, []string{"daily bursts", "rarer bursts", "growing"}, func(t trial) {
		if rise := MostRise(t.walk(t.rows), t.walk(t.rows.Times(2, Day(32).Add(8*time.Hour), time.Hour))); rise > 0.1 {
			t.Errorf("a limit rose by %.0f%%", 100*rise)
		}
	})
}

func TestDoublingIsFollowedFromTheFourthDay(t *testing.T) {
	test := func(t trial) {
		// Into the third week, as each week leans on other evidence.
		if clipped := t.clipped(t.rows.Times(2, Day(28), ForGood), 31, 46); clipped > 0.01 {
			t.Errorf("clipped %.2f%%", 100*clipped)
		}
	}
	t.Run("in shadow", func(t *testing.T) { each(t, 46, false, nil, test) })
	// A limit set in the first week throttles these two before they double.
	t.Run("enforced", func(t *testing.T) { each(t, 46, true, []string{"rarer bursts", "weekly batch"}, test) })
}

func TestAJobThatOutgrowsItsLimitManyTimesIsFollowed(t *testing.T) {
	t.Parallel()
	rows := shape("nightly batch").Rows(1, 60).Times(5, Day(28), ForGood)
	if clipped := (trial{t, "", rows, Options("history", true)}).clipped(rows, 50, 60); clipped > 0 {
		t.Errorf("clipped %g after three weeks", clipped)
	}
}

func TestOutagesAndGapsShrinkNothing(t *testing.T) {
	each(t, 72, true, nil, func(t trial) {
		from := Day(30)
		for name, c := range map[string]struct {
			rows Rows
			end  int
		}{
			"a gap":                 {t.rows.Without(from, Day(33)).Between(Day(0), Day(40)), 33},
			"an outage":             {t.rows.Times(0, from, 3*day).Between(Day(0), Day(40)), 33},
			"a gap of five weeks":   {t.rows.Without(from, Day(65)), 65},
			"five weeks of trickle": {t.rows.Times(0.01, from, 35*day), 65},
		} {
			w := t.walk(c.rows)
			for at := from; at.Before(Day(c.end + 1)); at = at.Add(time.Hour) {
				// A schedule is compared with the same hour of the last good week.
				before := from
				if t.options.Settings.Schedules() {
					before = from.Add(at.Sub(from)%(7*day) - 7*day)
				}
				was, _ := w.Policy.At(before)
				if is, _ := w.Policy.At(at); is < was && (before.Equal(from) || at.After(from.Add(2*day)) && is < 0.9*was) {
					t.Errorf("%s: the limit fell from %g to %g at %s", name, was, is, at)
					break
				}
			}
			if t.shape == "growing" || t.shape == "rarer bursts" {
				continue
			}
			if score, _ := w.Score(w.Policy, Day(c.end), Day(c.end+7)); score.Clipped > 0.0001 {
				t.Errorf("%s: clipped %g of the week after", name, score.Clipped)
			}
		}
	})
}

func TestLimitsFallInBoundedSteps(t *testing.T) {
	t.Parallel()
	w := Walk(t, shape("weekly").Rows(1, 75).Times(0.2, Day(20), ForGood), Options("history", true))
	for i, c := range w.Policy[1:] {
		if was := w.Policy[i]; c.Limit < was.Limit && (c.Limit < (0.9-1e-12)*was.Limit || c.Time.Sub(was.Time) < day) {
			t.Errorf("fell from %v to %v", was, c)
		}
	}
	before, _ := w.Policy.At(Day(20))
	if after, _ := w.Policy.At(Day(75)); after > 0.25*before {
		t.Errorf("traffic fell to a fifth, and the limit from %g only to %g", before, after)
	}
}

func TestSmallChangesCauseNoWrite(t *testing.T) {
	t.Parallel()
	const days = 40
	// A schedule is renewed each day.
	for kind, most := range map[string]int{"history": 5, "forecast": 2 * days} {
		if w := Walk(t, shape("weekly").Rows(1, days), Options(kind, true)); w.Writes > most {
			t.Errorf("%s wrote %d times in %d hourly runs; want at most %d", kind, w.Writes, 24*days, most)
		}
	}
}

func shape(name string) Shape {
	shapes := Shapes()
	return shapes[slices.IndexFunc(shapes, func(s Shape) bool { return s.Name == name })]
}
