package backtest_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/configurator/backtest"
	. "github.com/grl/grl/services/internal/configurator/backtest/traffictest"
)

func idle(days int) Rows {
	return Shape{Rate: func(int, float64) float64 { return 0 }, Imported: time.Hour}.Rows(1, days)
}

func hundred(days int) Rows {
	rows := idle(days)
	for i := range rows {
		rows[i].Requests = 100 * 3600
	}
	return rows
}

func TestScoresByHand(t *testing.T) {
	// Ten days are scored, less a gap of one. In their last hour the rate is 200.
	rows := hundred(40).Without(Day(33), Day(34)).Times(2, Day(40).Add(-time.Hour), time.Hour)
	r, err := Walk(t, rows, Options("history", false)).Report(WarmUp)
	const hours, total = 216, 21700.0
	got := []float64{r.Requests / 3600, r.Clipped, r.Slack, r.Plain.Clipped, r.Plain.Slack}
	want := []float64{total, 80 / total, 120 * hours / total, 70 / total, 130 * hours / total}
	if err != nil || !r.From.Equal(Day(30)) || r.Note != "" || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("got %+v, %v; want %v", r, err, want)
	}
}

func TestShortTrafficIsScoredFromTheFirstLimit(t *testing.T) {
	r, err := Walk(t, hundred(12), Options("history", false)).Report(WarmUp)
	if err != nil || !r.From.Equal(Day(7)) || !strings.Contains(r.Note, "on day 7 of 12") {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestNoLimitDependsOnARowThatHasNotEnded(t *testing.T) {
	for _, shape := range Shapes() {
		if shape.Name != "weekly" && shape.Imported == 0 {
			continue
		}
		shape.Rate = Shapes()[0].Rate // with no busy weekday, any rise is a new peak
		rows := shape.Rows(1, 12)
		changed := rows.Times(1.2, Day(10), ForGood)
		firstEnd := time.Unix(changed.Between(Day(10), Day(12))[0].End, 0)
		before := func(l backtest.Timeline) backtest.Timeline {
			return slices.DeleteFunc(slices.Clone(l), func(c backtest.Change) bool { return !c.Time.Before(firstEnd) })
		}
		for _, kind := range []string{"history", "forecast"} {
			a, b := Walk(t, rows, Options(kind, true)), Walk(t, changed, Options(kind, true))
			if !slices.Equal(before(a.Policy), before(b.Policy)) || !slices.Equal(before(a.Plain), before(b.Plain)) {
				t.Errorf("%s, %s: the future changed a limit", shape.Name, kind)
			}
			if slices.Equal(a.Policy, b.Policy) {
				t.Errorf("%s, %s: the change never showed", shape.Name, kind)
			}
		}
	}
}

func TestAScheduleStepsBetweenRuns(t *testing.T) {
	o := Options("forecast", false)
	o.Interval = day
	w := Walk(t, Shapes()[0].Rows(1, 16), o)
	night, _ := w.Policy.At(Day(15).Add(2 * time.Hour))
	if noon, _ := w.Policy.At(Day(15).Add(14 * time.Hour)); noon < 2*night {
		t.Errorf("%g at night and %g at noon", night, noon)
	}
}

func TestRefusals(t *testing.T) {
	far := backtest.Row{Start: Day(3000).Unix(), End: Day(3001).Unix(), Seconds: 86400, Requests: 1}
	for cause, rows := range map[string]Rows{"no traffic": idle(9), "too little history": hundred(6), "the most is 1830": append(hundred(9), far)} {
		if _, err := backtest.Run(t.Context(), rows, Options("history", false)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v; want %q", err, cause)
		}
	}
}
