package limits_test

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	. "github.com/grl/grl/services/internal/configurator/backtest/traffictest"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
)

func points(rows Rows) (points []usage.Point) {
	for _, r := range rows {
		points = append(points, usage.Point{Time: r.Start, Seconds: uint32(r.Seconds), Offered: uint64(r.Requests),
			Dropped: uint64(r.Dropped), Peak: r.Peak, PeakTime: r.Start})
	}
	return points
}

// even is 100 a second, with a busiest second of 110.
func even(days int) Rows {
	rows := shape("flat").Rows(1, days)
	for i := range rows {
		rows[i].Requests, rows[i].Peak = 100*1800, 110
	}
	return rows
}

func settings(kind string) *limits.Settings { return new(Options(kind, false).Settings) }

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 0.011 {
		t.Errorf("%s is %g; want %g", what, got, want)
	}
}

func TestALimitHasNoRoundingNoise(t *testing.T) {
	rows := even(28)
	for i := range rows {
		rows[i].Requests, rows[i].Peak = 3*1800, 3
	}
	s := settings("history")
	s.Floor = 0
	if got := limits.Decide(s, Day(28), points(rows), nil).Setting.Limit; got != 3.6 {
		t.Errorf("3 plus 20%% is %v", got)
	}
}

func TestHistoryIsThePeakPlusHeadroom(t *testing.T) {
	rows := even(28).Times(1.1, Day(9), limits.Step).Times(15, Day(12), time.Hour)
	d := limits.Decide(settings("history"), Day(28), points(rows), nil)
	near(t, "the limit", d.Setting.Limit, 121*1.2)
	near(t, "the peak", d.Basis.Peak, 121)
	if b := d.Basis; !b.PeakTime.Equal(Day(9)) || b.Ignored != time.Hour || b.Data != 28*day || b.Growth != 0 {
		t.Errorf("the basis is %+v", b)
	}
}

func TestAThrottledHourTeachesNothing(t *testing.T) {
	// Too small a rise to be a surge: only its drops give it away.
	rows := even(28).Times(1.3, Day(20), time.Hour)
	near(t, "unthrottled, the limit", limits.Decide(settings("history"), Day(28), points(rows), nil).Setting.Limit, 143*1.2)
	rows[20*48].Dropped, rows[20*48+1].Dropped = 9000, 9000
	near(t, "the limit", limits.Decide(settings("history"), Day(28), points(rows), nil).Setting.Limit, 110*1.2)
}

func TestTrafficThatWasAlwaysThrottledStillGetsItsPeak(t *testing.T) {
	rows := even(28)
	for i := range rows {
		rows[i].Dropped = 0.05 * rows[i].Requests
	}
	near(t, "the limit", limits.Decide(settings("history"), Day(28), points(rows), nil).Setting.Limit, 110*1.2)
}

func TestAnAttackInProgressRaisesNothing(t *testing.T) {
	for _, s := range Shapes() {
		if s.Imported > 0 {
			continue
		}
		rows := s.Rows(1, 32)
		start, _ := rows.BusiestHour(Day(30))
		calm, attacked := points(rows), points(rows.Times(15, start, 3*time.Hour))
		for _, kind := range []string{"history", "forecast"} {
			for now := start; now.Before(start.Add(5 * time.Hour)); now = now.Add(limits.Step) {
				was, is := limits.Decide(settings(kind), now, calm, nil).Setting, limits.Decide(settings(kind), now, attacked, nil).Setting
				if is.Limit > 1.1*was.Limit || is.At(now) > 1.1*was.At(now) {
					t.Errorf("%s, %s, %s in: from %g to %g", s.Name, kind, now.Sub(start), was.At(now), is.At(now))
				}
			}
		}
	}
}

func TestTooLittleHistoryGivesNoLimit(t *testing.T) {
	old := even(28)
	event := settings("forecast")
	event.Events = []limits.Event{{From: Day(0), To: Day(28), Multiplier: 2}}
	for name, c := range map[string]struct {
		settings *limits.Settings
		rows     Rows
		enough   bool
	}{
		"none":                          {settings("history"), nil, false},
		"six days":                      {settings("forecast"), old.Between(Day(22), Day(28)), false},
		"seven days":                    {settings("history"), old.Between(Day(21), Day(28)), true},
		"two days, weeks apart":         {settings("history"), old.Without(Day(1), Day(27)), false},
		"first seen yesterday":          {settings("history"), old.Times(0, Day(0), 27*day), false},
		"first seen late six days back": {settings("history"), old.Times(0, Day(0), 21*day+20*time.Hour), false},
		"one old request, then a day":   {settings("history"), old.Times(0, Day(0).Add(limits.Step), 27*day), false},
		"all of it an event":            {event, old, false},
	} {
		if d := limits.Decide(c.settings, Day(28), points(c.rows), nil); d.TooLittle == c.enough || (d.Setting != nil) != c.enough {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestBounds(t *testing.T) {
	s := settings("forecast")
	s.Floor, s.Ceiling = 900, 1200
	d := limits.Decide(s, Day(28), points(shape("daily").Rows(1, 28)), nil)
	if hours := d.Setting.Schedule.Limits; d.Bound != limits.AtCeiling || d.Setting.Limit != 1200 || slices.Min(hours) != 900 || slices.Max(hours) != 1200 {
		t.Errorf("got %+v with %v", d, hours)
	}
}

func TestAPolicyStillHoldsWithoutHistory(t *testing.T) {
	s := settings("forecast")
	was := limits.Decide(s, Day(28), points(even(28)), nil).Setting
	if d := limits.Decide(s, Day(90), nil, was); d.Setting != was || d.Changed {
		t.Errorf("with nothing new: %+v", d)
	}
	s.Events = []limits.Event{{From: Day(91), To: Day(92), Multiplier: 2}}
	d := limits.Decide(s, Day(90), nil, was)
	near(t, "before the event", d.Setting.At(Day(90)), was.Limit)
	near(t, "in the event", d.Setting.At(Day(91)), 2*was.Limit)
	s.Ceiling = 50
	near(t, "under a new ceiling", limits.Decide(s, Day(90), nil, d.Setting).Setting.Limit, 50)
}

func TestEvents(t *testing.T) {
	const usual = 110 * 1.1 * 1.2
	o := Options("forecast", true)
	o.Settings.Events = []limits.Event{
		{From: Day(10).Add(90 * time.Minute), To: Day(10).Add(5 * time.Hour), Multiplier: 3},
		{From: Day(12), To: Day(16), Rate: 1000},
	}
	w := Walk(t, even(25).Times(3, Day(10).Add(90*time.Minute), 210*time.Minute).Times(2, Day(12), 4*day), o)
	for at, want := range map[time.Time]float64{
		Day(10): usual, Day(10).Add(time.Hour): 3 * usual, Day(10).Add(5*time.Hour - 1): 3 * usual, Day(10).Add(5 * time.Hour): usual,
		Day(12): 1200, Day(16).Add(-1): 1200,
		// They end at once, and teach the next week nothing.
		Day(16): usual, Day(17).Add(3 * time.Hour): usual, Day(20): usual,
	} {
		got, _ := w.Policy.At(at)
		near(t, "the limit at "+at.String(), got, want)
	}
}

func TestAScheduleEndsOnItsHighestValue(t *testing.T) {
	s := limits.Decide(settings("forecast"), Day(33), points(shape("weekly").Rows(1, 33)), nil).Setting
	if night, noon, after := s.At(Day(33).Add(2*time.Hour)), s.At(Day(33).Add(14*time.Hour)), s.At(Day(40)); night >= noon || after < slices.Max(s.Schedule.Limits) || after < 1200 {
		t.Errorf("night %g, noon %g, after the end %g; want the last above Friday's 1200", night, noon, after)
	}
}

func TestFixed(t *testing.T) {
	s := settings("fixed")
	s.Quota = 500
	d := limits.Decide(s, Day(0), nil, nil)
	if again := limits.Decide(s, Day(1), nil, d.Setting); d.Setting.Limit != 500 || again.Changed {
		t.Errorf("got %+v, then %+v", d, again)
	}
	for _, s.Quota = range []float64{501, 5} {
		near(t, "the limit", limits.Decide(s, Day(0), nil, d.Setting).Setting.Limit, s.Quota)
	}
}

func TestTheFutureIsNeverSeen(t *testing.T) {
	for _, s := range Shapes() {
		rows := s.Rows(1, 40)
		for _, kind := range []string{"history", "forecast"} {
			// The step that starts at Day(30) has not ended either.
			for _, now := range []time.Time{Day(30), Day(30).Add(10 * time.Minute)} {
				past, all := points(rows.Between(Day(0), Day(30))), points(rows.Times(1.25, Day(30), ForGood))
				if want, got := limits.Decide(settings(kind), now, past, nil), limits.Decide(settings(kind), now, all, nil); !reflect.DeepEqual(got, want) {
					t.Errorf("%s, %s: got %+v; want %+v", s.Name, kind, got, want)
				}
			}
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	past := points(shape("weekly").Rows(1, 28))
	for _, kind := range []string{"history", "forecast"} {
		b.Run(kind, func(b *testing.B) {
			for s := settings(kind); b.Loop(); {
				limits.Decide(s, Day(28), past, nil)
			}
		})
	}
}
