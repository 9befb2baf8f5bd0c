package limits

import "math"

const (
	// Growth is a rise that holds for most of the last three days, against the
	// same hours of every earlier week. An attack lifts a few hours; growth lifts
	// them all.
	growthDays     = 3
	growthQuantile = 1.0 / 3
	// Hours are compared in blocks, so that light traffic is not all noise.
	blockSlots = 4
	maxGrowth  = 3
	// Where there is less evidence, only a rise of this much counts.
	clearRise = 1.3
)

// A growth is a factor for the slots before a given one, which do not include it.
type growth struct {
	factor float64
	before int
}

// measureGrowth compares the last days that have data with earlier weeks. first
// is the first slot with traffic.
func (t *Traffic) measureGrowth(first int) {
	const blocks = growthDays * slotsPerDay / blockSlots
	var ends []int
	from := t.now
	for ; len(ends) < blocks && from > t.now-2*growthDays*slotsPerDay; from -= blockSlots {
		if from > 0 && t.slots[from-1].known() {
			ends = append(ends, from)
		}
	}
	// The least of the weeks, since a quiet week makes any other look like growth.
	var sinceLast, sinceOlder float64
	least := func(was, is float64) float64 {
		if was == 0 {
			return is
		}
		return min(was, is)
	}
	for back := slotsPerWeek; back <= t.now; back += slotsPerWeek {
		ratios := make([]float64, 0, blocks)
		for _, end := range ends {
			if lately, before := t.compare(end, back); before > 0 {
				ratios = append(ratios, lately/before)
			}
		}
		if len(ratios) < blocks/3 {
			continue
		}
		ratio := max(quantile(ratios, growthQuantile), 1)
		sinceLast = least(sinceLast, ratio)
		if back > slotsPerWeek {
			sinceOlder = least(sinceOlder, ratio)
		}
	}
	// Growth shows for over a week, so newer slots may already include it. A short
	// history has no older ones to scale.
	t.growths[0] = growth{min(sinceLast, maxGrowth), max(from-slotsPerWeek, min(first+slotsPerWeek, from))}
	// In the week after that, last week hides it, yet the hours that were throttled
	// before the limit caught up have nothing newer to go by.
	if sinceOlder > clearRise {
		t.growths[1] = growth{min(sinceOlder, maxGrowth), from - 2*slotsPerWeek}
	}
}

// compare sums the block that ends at end and the one back slots before it, where
// both are known.
func (t *Traffic) compare(end, back int) (lately, before float64) {
	for i := max(end-blockSlots, back); i < end; i++ {
		if t.slots[i].known() && t.slots[i-back].known() {
			lately, before = lately+t.slots[i].mean, before+t.slots[i-back].mean
		}
	}
	return lately, before
}

// findRises finds growth that keeps to one time of day, as a nightly job's does:
// a block that was clearly higher on each of the last three days.
func (t *Traffic) findRises() {
	newest := t.now / blockSlots * blockSlots
	for end := newest; end > newest-slotsPerDay && end > 0; end -= blockSlots {
		level := slot{peak: math.Inf(1)}
		for d := range growthDays {
			if top := t.riseIn(end - d*slotsPerDay); top.peak < level.peak {
				level = top
			}
		}
		t.risen[(end-1)%slotsPerDay/blockSlots] = level
	}
}

// riseIn returns the highest slot of the block that ends at end, if the block is
// clearly above that of earlier weeks, yet not so far as to be an attack.
func (t *Traffic) riseIn(end int) (top slot) {
	if end < slotsPerWeek+blockSlots {
		return slot{}
	}
	var believed, offered, before, peakBefore float64
	for _, s := range t.slots[end-blockSlots : end] {
		if s.point == nil || s.planned {
			return slot{}
		}
		believed, offered = believed+s.mean, offered+s.point.Rate()
		if s.peak > top.peak {
			top = s
		}
	}
	// Last week is left out if there are others, as it may include the rise.
	at := end - slotsPerWeek
	if at >= slotsPerWeek+blockSlots {
		at -= slotsPerWeek
	}
	for ; at >= blockSlots; at -= slotsPerWeek {
		sum := 0.0
		for _, s := range t.slots[at-blockSlots : at] {
			if s.known() {
				sum, peakBefore = sum+s.mean, max(peakBefore, s.peak)
			}
		}
		before = max(before, sum)
	}
	if believed <= clearRise*before || offered > maxGrowth*before || top.peak > maxGrowth*peakBefore {
		return slot{}
	}
	return top
}
