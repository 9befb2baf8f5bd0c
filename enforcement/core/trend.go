package core

import (
	"math"

	"github.com/grl/grl/schema/pace"
)

const (
	// A change is beyond Poisson noise and large enough to matter,
	changeDeviations = 3.5
	minChange        = 0.10
	// (a rise of less than steepRise needs more proof: it costs little to miss
	// for a moment, and each false alarm drops good traffic)
	steepRise        = 6
	gentleDeviations = 4.5
	// and beyond anything that the second before it held.
	envelopeDeviations = 2.0
	longestWindow      = 16

	// A fall is believed only after this many looks. A stall looks like one, and
	// the requests that it held back must not find the ratio gone.
	fallLooks = 3
	// A change is not reversed within this many looks, and a rise must not be
	// merely making up for them.
	settleLooks = 8

	// A rate from a short window is reported again when the window has grown
	// this much, if the rate has shifted by refineChange.
	refineGrowth = 4
	refineChange = 0.05
)

// A trend estimates one stream's rate. In steady traffic, however bursty, that
// is the count of the last second. After a real change it is the count since
// the change, until that is a second old.
type trend struct {
	latest uint64
	quiet  int // looks since the count last grew
	change change

	toldRate, toldWindow float64

	counts [looks]uint64 // the running count at each look
}

type change struct {
	tick   int
	rise   bool
	before float64 // the rate that it left
}

// record notes the running count, and reports whether there is anything to look at.
func (t *trend) record(l *timeline, count uint64) bool {
	if count != t.latest {
		t.latest, t.quiet = count, 0
	} else if t.quiet++; t.quiet > looks {
		return false
	}
	t.counts[slot(l.tick)] = count
	return count != t.counts[slot(l.tick+1)] || t.toldRate > 0
}

func (t *trend) count(from, to int) float64 {
	return float64(int64(t.counts[slot(to)] - t.counts[slot(from)]))
}

func (t *trend) rateSince(l *timeline, from int) float64 {
	return t.count(from, l.tick) / l.seconds(from, l.tick)
}

func (t *trend) lastSecond(l *timeline) float64 { return t.rateSince(l, l.secondAgo) }

// young reports whether the estimate comes from less than a second.
func (t *trend) young(l *timeline) bool {
	return t.change.tick > l.secondAgo && (t.change.rise || l.tick-t.change.tick >= fallLooks)
}

// rate returns the estimate, and the seconds over which it was measured.
func (t *trend) rate(l *timeline) (rate, window float64) {
	if t.young(l) {
		return t.rateSince(l, t.change.tick), l.seconds(t.change.tick, l.tick)
	}
	return t.lastSecond(l), 1
}

// tell returns the estimate and notes that it was reported.
func (t *trend) tell(l *timeline) (rate, window float64) {
	t.toldRate, t.toldWindow = t.rate(l)
	return t.toldRate, t.toldWindow
}

// moved reports whether the estimate is worth reporting again.
func (t *trend) moved(l *timeline) bool {
	rate, window := t.rate(l)
	if window >= refineGrowth*t.toldWindow && t.toldWindow > 0 && pace.Apart(rate, t.toldRate, refineChange) {
		return true
	}
	if window < 1 && t.toldWindow == 1 {
		return pace.Apart(rate, t.toldRate, minChange)
	}
	return pace.Moved(rate*window, t.toldRate*window, minChange, envelopeDeviations+0.5)
}

// detect restarts the estimate if the latest looks show a real change.
func (t *trend) detect(l *timeline) {
	age := l.tick - t.change.tick
	if !t.change.rise && age <= fallLooks {
		if age == fallLooks && !t.fallHolds(l) {
			t.change = change{}
		}
		return
	}
	window, deviations, base := t.sharpestChange(l)
	if window == 0 {
		return
	}
	rise := deviations > 0
	recent := t.change.tick > l.secondAgo
	switch {
	case recent && rise == t.change.rise:
		// The first look at a change caught only part of it.
	case recent && age < settleLooks, !t.beyondEnvelope(l, window, rise), rise && t.catchingUp(l, window, base):
		return
	}
	switch {
	case rise:
		t.change = change{tick: l.tick - window, rise: true, before: base}
	case recent && !t.change.rise && window >= fallLooks:
		t.change.tick = l.tick - window
	case !recent || t.change.rise:
		// The window may hold the end of the old rate, which would swamp the new.
		t.change = change{tick: l.tick, before: base}
	}
}

// sharpestChange compares the latest 1, 2, 4... looks with the time before them.
// It returns a window of 0 if none differs.
func (t *trend) sharpestChange(l *timeline) (window int, deviations, base float64) {
	for w := 1; w <= longestWindow; w *= 2 {
		split := l.tick - w
		from := max(split-looksPerSecond, t.change.tick)
		if from >= split {
			break
		}
		count, share := t.count(split, l.tick), l.seconds(split, l.tick)/l.seconds(from, split)
		expected := t.count(from, split) * share
		// Most looks end here, before any square root.
		if d := count - expected; d*d < changeDeviations*changeDeviations*min(count, expected)+1 || !pace.Apart(count, expected, minChange) {
			continue
		}
		d := pace.Deviations(count, expected) / math.Sqrt(1+share)
		needed := changeDeviations
		if d > 0 && count < steepRise*expected && !t.young(l) {
			needed = gentleDeviations
		}
		if math.Abs(d) > max(needed, math.Abs(deviations)) {
			window, deviations, base = w, d, expected/l.seconds(split, l.tick)
		}
	}
	return window, deviations, base
}

// beyondEnvelope reports whether the latest window is clearly busier, or
// quieter, than every such window of the second before. Traffic that comes in
// bursts stays within its envelope, and is measured by whole seconds.
func (t *trend) beyondEnvelope(l *timeline, window int, rise bool) bool {
	split := l.tick - window
	count, length := t.count(split, l.tick), l.seconds(split, l.tick)
	for end := split; end-window >= split-looksPerSecond-2; end-- {
		earlier := t.count(end-window, end)
		// Looks that came close together must not magnify a few requests.
		if span := l.seconds(end-window, end); !rise || span > length {
			earlier *= length / span
		}
		d := pace.Deviations(count, earlier)
		if !rise {
			d = -d
		}
		if d < envelopeDeviations || !pace.Apart(count, earlier, minChange) {
			return false
		}
	}
	return true
}

// catchingUp reports whether half of a rise only makes up for a lull before it.
func (t *trend) catchingUp(l *timeline, window int, base float64) bool {
	surplus := func(from int) float64 { return t.count(from, l.tick) - base*l.seconds(from, l.tick) }
	return surplus(l.tick-window-settleLooks) < surplus(l.tick-window)/2
}

func (t *trend) fallHolds(l *timeline) bool {
	count, expected := t.count(t.change.tick, l.tick), t.change.before*l.seconds(t.change.tick, l.tick)
	return pace.Deviations(count, expected) < -1 && pace.Apart(count, expected, minChange)
}
