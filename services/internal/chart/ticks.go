package chart

import (
	"fmt"
	"math"
	"time"
)

// A tick is a mark on an axis, at a value or a number of seconds.
type tick struct {
	at   float64
	text string
}

const day = 24 * time.Hour

func valueTicks(peak float64) (ticks []tick) {
	const most = 6
	step := roundUp(peak / most)
	for i := 0.0; i <= most && i*step <= peak; i++ {
		ticks = append(ticks, tick{i * step, short(i * step)})
	}
	return ticks
}

// roundUp returns the next of 1, 2, 5, 10, 20 and so on.
func roundUp(v float64) float64 {
	decade := math.Pow(10, math.Floor(math.Log10(v)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*decade >= v {
			return multiple * decade
		}
	}
	return 10 * decade
}

func short(v float64) string {
	switch {
	case v >= 1e6:
		return fmt.Sprintf("%.4gM", v/1e6)
	case v >= 1e3:
		return fmt.Sprintf("%.4gk", v/1e3)
	}
	return fmt.Sprintf("%.4g", v)
}

func timeTicks(start time.Time, span time.Duration) (ticks []tick) {
	step, unit, unitName := timeStep(span)
	if start.IsZero() {
		for i := range span/step + 1 {
			ticks = append(ticks, tick{step.Seconds() * float64(i), fmt.Sprintf("%d %s", int64(step/unit)*int64(i), unitName)})
		}
		return ticks
	}
	layout := map[time.Duration]string{time.Second: time.TimeOnly, time.Minute: "15:04", time.Hour: "2 Jan 15:04", day: "2 Jan 2006"}[unit]
	for t := start.UTC().Add(step - 1).Truncate(step); !t.After(start.Add(span)); t = t.Add(step) {
		ticks = append(ticks, tick{t.Sub(start).Seconds(), t.Format(layout)})
	}
	return ticks
}

// timeStep returns a round time that cuts span into a few parts, and its unit.
func timeStep(span time.Duration) (step, unit time.Duration, unitName string) {
	const most = 8
	for _, u := range []struct {
		length    time.Duration
		name      string
		multiples []int
	}{
		{time.Second, "s", []int{1, 2, 5, 10, 15, 30}},
		{time.Minute, "min", []int{1, 2, 5, 10, 15, 30}},
		{time.Hour, "h", []int{1, 2, 3, 6, 12}},
	} {
		for _, multiple := range u.multiples {
			if step := u.length * time.Duration(multiple); step*most >= span {
				return step, u.length, u.name
			}
		}
	}
	return day * time.Duration(roundUp(max(1, span.Hours()/24/most))), day, "d"
}
