// Package traffictest makes traffic of many shapes for tests, and disturbs it.
package traffictest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/configurator/backtest"
	"github.com/grl/grl/services/internal/configurator/limits"
)

const day = 24 * time.Hour

// WarmUp is the default of grl rlc backtest: by then the default window is full.
const WarmUp = 30 * day

// ForGood outlasts any traffic.
const ForGood = 3650 * day

// Day returns the start of the nth day of generated traffic. Day 0 is a Monday.
func Day(n int) time.Time { return time.Date(2030, 1, 7+n, 0, 0, 0, 0, time.UTC) }

// Rows are traffic, in order. Their methods return copies.
type Rows []backtest.Row

// A Shape is a kind of traffic.
type Shape struct {
	Name string
	// Rate is the mean rate in an hour of a day, both counted from 0.
	Rate func(day int, hour float64) float64
	// Imported is the length of rows that have no busiest second, or 0.
	Imported time.Duration
}

func daily(_ int, hour float64) float64 { return 600 + 400*math.Cos((hour-14)*math.Pi/12) }

func weekly(d int, hour float64) float64 {
	return daily(d, hour) * []float64{1, 1, 1.05, 1.1, 1.2, 0.6, 0.5}[d%7]
}

func when(on bool, rate float64) float64 {
	if on {
		return rate
	}
	return 0
}

// burst is on for one hour, a different one each day.
func burst(d int, hour float64) bool {
	return int(hour) == rand.New(rand.NewPCG(uint64(d), 7)).IntN(24)
}

// Shapes returns every shape.
func Shapes() []Shape {
	return []Shape{
		{Name: "daily", Rate: daily},
		{Name: "weekly", Rate: weekly},
		{Name: "flat", Rate: func(int, float64) float64 { return 500 }},
		{Name: "weekdays", Rate: func(d int, h float64) float64 { return when(d%7 < 5 && h >= 8 && h < 18, daily(d, h)) }},
		{Name: "nightly batch", Rate: func(_ int, h float64) float64 { return when(h >= 2 && h < 4, 2000) }},
		{Name: "weekly batch", Rate: func(d int, h float64) float64 { return daily(d, h)/5 + when(d%7 == 6 && h >= 2 && h < 5, 2000) }},
		{Name: "daily bursts", Rate: func(d int, h float64) float64 { return 200 + when(burst(d, h), 1500) }},
		{Name: "rarer bursts", Rate: func(d int, h float64) float64 { return 200 + when(d%3 == 0 && burst(d, h), 1500) }},
		{Name: "low", Rate: func(d int, h float64) float64 { return daily(d, h) / 2000 }},
		{Name: "growing", Rate: func(d int, h float64) float64 { return weekly(d, h) * math.Pow(1.015, float64(d)) }},
		{Name: "hourly rows", Rate: weekly, Imported: time.Hour},
		{Name: "daily rows", Rate: weekly, Imported: day},
	}
}

// Rows returns days of the shape. Days and half hours differ by a few percent,
// and seconds as chance makes them.
func (s Shape) Rows(seed uint64, days int) (rows Rows) {
	const seconds = 1800
	random := rand.New(rand.NewPCG(seed, 1))
	for d := range days {
		level := 1 + 0.03*random.NormFloat64()
		for half := range int64(48) {
			rate := s.Rate(d, float64(half)/2) * level * (1 + 0.03*random.NormFloat64())
			start := Day(d).Unix() + half*seconds
			row := backtest.Row{Start: start, End: start + seconds, Seconds: seconds}
			row.Requests = max(0, math.Round(rate*seconds+math.Sqrt(rate*seconds)*random.NormFloat64()))
			if s.Imported == 0 {
				row.Peak = busiest(random, rate, seconds)
			} else if start%int64(s.Imported.Seconds()) != 0 {
				last := &rows[len(rows)-1]
				last.End, last.Seconds, last.Requests = row.End, last.Seconds+seconds, last.Requests+row.Requests
				continue
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// busiest draws the largest of n Poisson counts.
func busiest(random *rand.Rand, rate, n float64) float64 {
	share := math.Pow(random.Float64(), 1/n)
	if rate > 50 {
		return math.Round(rate + math.Sqrt(2*rate)*math.Erfinv(2*share-1))
	}
	count, chance := 0.0, math.Exp(-rate)
	for sum := chance; sum < share && chance > 0; sum += chance {
		count++
		chance *= rate / count
	}
	return count
}

// Times multiplies the traffic of a period.
func (rows Rows) Times(factor float64, from time.Time, length time.Duration) Rows {
	rows = slices.Clone(rows)
	for i := range rows {
		r := &rows[i]
		if inside := min(r.End, from.Add(length).Unix()) - max(r.Start, from.Unix()); inside > 0 {
			r.Requests *= 1 + (factor-1)*float64(inside)/float64(r.End-r.Start)
			r.Peak *= factor
		}
	}
	return rows
}

// Without leaves a gap.
func (rows Rows) Without(from, to time.Time) Rows {
	return slices.DeleteFunc(slices.Clone(rows), func(r backtest.Row) bool { return r.Start >= from.Unix() && r.Start < to.Unix() })
}

// Between returns the rows that start in [from, to).
func (rows Rows) Between(from, to time.Time) Rows {
	return rows.Without(time.Time{}, from).Without(to, to.Add(ForGood))
}

// BusiestHour returns the start of a day's busiest hour, or false if it had no traffic.
func (rows Rows) BusiestHour(start time.Time) (time.Time, bool) {
	var hours [24]float64
	for _, r := range rows.Between(start, start.Add(day)) {
		hours[(r.Start-start.Unix())/3600] += r.Requests
	}
	most := slices.Max(hours[:])
	return start.Add(time.Duration(slices.Index(hours[:], most)) * time.Hour), most > 0
}

// Options are a kind's defaults, run each hour.
func Options(kind string, enforce bool) backtest.Options {
	o := backtest.Options{Settings: limits.Defaults(), Interval: time.Hour, Enforce: enforce}
	o.Settings.Kind = kind
	return o
}

// Walk is backtest.Run, which must succeed.
func Walk(t testing.TB, rows Rows, o backtest.Options) *backtest.Walk {
	t.Helper()
	w, err := backtest.Run(t.Context(), rows, o)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// MostRise returns the largest share by which a disturbed walk's limit was ever
// above the calm one's at the same time.
func MostRise(calm, disturbed *backtest.Walk) (rise float64) {
	for _, c := range slices.Concat(calm.Policy, disturbed.Policy) {
		if was, ok := calm.Policy.At(c.Time); ok {
			is, _ := disturbed.Policy.At(c.Time)
			rise = max(rise, is/was-1)
		}
	}
	return rise
}
