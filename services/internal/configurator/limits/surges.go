package limits

import (
	"math"
	"slices"
)

const (
	// A slot is a surge if its peak is this many times what recurs at its time of
	// day, or at any time of day.
	hourSurge = 2.5
	daySurge  = 1.4
	// How far apart two slots may be and still be the same time of day.
	nearSlots = 3
	// It is also one if its mean, which is steadier than its peak, is this many
	// times that of all but two days at the same time.
	loneSurge = 1.5
	// Bursts on this many days, and a quarter of all, are no longer attacks.
	habitDays = 8
)

// markSurges marks peaks that do not recur: not on most days, nor on most of the
// last seven, nor on the same day of most weeks.
//
// A surge is left out, not trimmed or outvoted. Either of those would let it
// push the limit up some way.
func (t *Traffic) markSurges() {
	// The gross ones go first, so that they cannot shift the medians of the second test.
	unmarked := slices.Clone(t.slots)
	for hour := 0; hour < slotsPerDay; hour += 2 {
		t.markAbove(hourSurge, hour, hour+2, nearSlots)
	}
	surging, days := 0, 0
	for d, slots := range t.days() {
		if slices.ContainsFunc(slots, func(s slot) bool { return s.point != nil }) {
			days++
		}
		if !slices.Equal(slots, unmarked[d*slotsPerDay:][:slotsPerDay]) {
			surging++
		}
	}
	// Bursts that come on many days, at any hour, are this traffic's habit.
	t.irregular = 2*surging > days || surging >= habitDays && 4*surging > days
	if t.irregular {
		t.slots = unmarked
		t.markAbove(hourSurge, 0, slotsPerDay, 0)
	}
	t.markAbove(daySurge, 0, slotsPerDay, 0)
	if !t.irregular {
		t.markLone()
	}
}

// markLone marks smaller surges, such as a retry storm at a quiet hour.
func (t *Traffic) markLone() {
	around := make([]float64, len(t.slots)) // the highest mean beside each slot
	for i := range t.slots {
		if s := &t.slots[i]; s.known() {
			for j := max(i-1, 0); j <= min(i+1, len(around)-1); j++ {
				around[j] = max(around[j], s.mean)
			}
		}
	}
	for at := range slotsPerDay {
		var a, b, third float64
		for i := at; i < len(around); i += slotsPerDay {
			if v := around[i]; v > third {
				a, b, third = max(a, v), max(b, min(a, v)), min(b, v)
			}
		}
		for i := at; i < len(around); i += slotsPerDay {
			s := &t.slots[i]
			if !s.known() || s.mean <= loneSurge*third {
				continue
			}
			// A weekly job that gaps have hidden may be down to two days, or one.
			var weeks []float64
			for j := i % slotsPerWeek; j < len(around); j += slotsPerWeek {
				if t.slots[j].point != nil {
					weeks = append(weeks, around[j])
				}
			}
			usual := max(third, quantile(weeks, 0.5))
			s.surge = s.mean > max(loneSurge*usual, scatter(usual*Step.Seconds())/Step.Seconds())
		}
	}
}

// scatter returns how high chance alone takes a count, which matters if it is small.
func scatter(count float64) float64 { return count + 3*math.Sqrt(count) + 2 }

// markAbove judges the slots of each day between from and to, by the peaks of
// that part of the day widened by near.
func (t *Traffic) markAbove(factor float64, from, to, near int) {
	peaks := make([]float64, len(t.slots)/slotsPerDay)
	for d := range peaks {
		peaks[d] = math.NaN()
		for i := max(d*slotsPerDay+from-near, 0); i < min(d*slotsPerDay+to+near, len(t.slots)); i++ {
			if s := &t.slots[i]; s.known() && !(s.peak <= peaks[d]) {
				peaks[d] = s.peak
			}
		}
	}
	if today := len(peaks) - 1; t.now < today*slotsPerDay+to {
		peaks[today] = math.NaN() // not over yet
	}
	rank := func(q float64, first, stride, least int) float64 {
		var room [32]float64
		values := room[:0]
		for d := max(first, 0); d < len(peaks); d += stride {
			if !math.IsNaN(peaks[d]) {
				values = append(values, peaks[d])
			}
		}
		if len(values) < least {
			return 0
		}
		return quantile(values, q)
	}
	daily := max(rank(0.5, 0, 1, 1), rank(0.5, len(peaks)-8, 1, 4))
	if t.irregular {
		daily = max(daily, rank(0.75, 0, 1, 1))
	}
	for weekday := range 7 {
		usual := max(daily, rank(0.5, weekday, 7, 2))
		ceiling := max(factor*usual, scatter(usual))
		for d := weekday; d < len(peaks); d += 7 {
			for i := d*slotsPerDay + from; i < d*slotsPerDay+to; i++ {
				if s := &t.slots[i]; s.point != nil && (s.peak > ceiling || s.point.PeakIsMean && s.peak > factor*usual) {
					s.surge = true
				}
			}
		}
	}
}
