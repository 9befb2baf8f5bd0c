package limits

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/schema/usage"
)

// Step is the resolution at which history is read.
const Step = 30 * time.Minute

const (
	day          = 24 * time.Hour
	slotsPerDay  = int(day / Step)
	slotsPerWeek = 7 * slotsPerDay

	// A slot that lost more than this share was throttled. Retries swell what is
	// offered then, so it is believed only up to throttledTrust times what passed.
	throttledShare = 0.001
	throttledTrust = 1.6
	// A day with under this share of a busy day's traffic was an outage.
	outageShare = 0.05
)

// Traffic is a window of history, with what should teach nothing marked.
type Traffic struct {
	// slots are a whole number of UTC days, of which the last holds now.
	slots []slot
	start time.Time
	now   int

	growth float64
	data   time.Duration
	// enough to propose a limit; doubtful if it may miss traffic that still exists.
	enough, doubtful bool
	// irregular traffic has peaks that keep to no time of day.
	irregular bool
	// Slots before grown are older than the growth, if there is any.
	grown int
}

type slot struct {
	point      *usage.Point // nil in a gap or an outage
	peak, mean float64
	// throttled traffic can show growth but sets no peak. A surge does neither.
	throttled, surge bool
}

func (s *slot) known() bool    { return s.point != nil && !s.surge }
func (s *slot) ordinary() bool { return s.known() && !s.throttled }

func newTraffic(s *Settings, now time.Time, points []usage.Point) *Traffic {
	from := now.Add(-s.Window)
	t := &Traffic{start: from.UTC().Truncate(day)}
	t.now = t.index(now)
	t.slots = make([]slot, (t.now/slotsPerDay+1)*slotsPerDay)
	for i := range points {
		if p := &points[i]; p.Time >= from.Unix() && p.Time <= now.Unix() {
			t.add(p, s.Events)
		}
	}
	t.dropOutages()
	t.growth = t.measureGrowth()
	t.markSurges()

	first, known, lately := -1, 0, 0
	for i := range t.slots {
		if t.slots[i].point == nil {
			continue
		}
		if known++; first < 0 {
			first = i
		}
		if i > t.now-slotsPerDay {
			lately++
		}
	}
	// Growth shows for over a week, so newer slots may already include it. A short
	// history has no older ones to scale.
	t.grown = max(t.now-slotsPerWeek-growthSlots, min(first+slotsPerWeek, t.now-growthSlots))
	t.data = time.Duration(known) * Step
	// Half of the time may be idle: some callers run only on weekdays.
	t.enough = first >= 0 && time.Duration(t.now+1-first)*Step >= s.MinHistory && 2*t.data >= s.MinHistory
	t.doubtful = lately < slotsPerDay*3/4 || 3*known < 2*(t.now+1-t.index(from))
	return t
}

func (t *Traffic) index(at time.Time) int { return int(at.Sub(t.start) / Step) }

// add fills the slots that a point covers: several, if it was imported from
// coarser data.
func (t *Traffic) add(p *usage.Point, events []Event) {
	at := time.Unix(p.Time, 0)
	s := slot{point: p, peak: p.Peak, mean: p.Rate()}
	if lost := float64(p.Dropped) / float64(max(p.Offered, 1)); lost > throttledShare {
		trust := min(1, throttledTrust*(1-lost))
		s.peak, s.mean, s.throttled = s.peak*trust, s.mean*trust, true
	}
	s.surge = slices.ContainsFunc(events, func(e Event) bool { return e.From.Before(at.Add(Step)) && e.To.After(at) })
	first := t.index(at)
	for i := first; i < first+max(1, int(time.Duration(p.Seconds)*time.Second/Step)) && i <= t.now; i++ {
		t.slots[i] = s
	}
}

func (t *Traffic) days() [][]slot { return slices.Collect(slices.Chunk(t.slots, slotsPerDay)) }

// dropOutages turns days with next to no traffic into gaps.
func (t *Traffic) dropOutages() {
	days := t.days()
	means := make([]float64, len(days))
	var active []float64
	for d, slots := range days {
		n := 0.0
		for i := range slots {
			if slots[i].point != nil {
				means[d], n = means[d]+slots[i].mean, n+1
			}
		}
		if means[d] > 0 {
			means[d] /= n
			active = append(active, means[d])
		}
	}
	busy := quantile(active, 0.75)
	for d, slots := range days {
		if means[d] <= outageShare*busy {
			clear(slots)
		}
	}
}

// need returns what slot i would ask for if it came again now.
func (t *Traffic) need(i int) float64 {
	if i < t.grown {
		return t.slots[i].peak * t.growth
	}
	return t.slots[i].peak
}

// Peak returns the most that ordinary traffic needs, and how that was found.
func (t *Traffic) Peak() (need float64, b Basis) {
	b.Data = t.data
	for i := range t.slots {
		s := &t.slots[i]
		if s.point != nil && !s.ordinary() {
			b.Ignored += Step
		} else if s.ordinary() && t.need(i) > need {
			need = t.need(i)
			b.Peak, b.PeakTime, b.PeakIsMean = s.peak, time.Unix(s.point.PeakTime, 0).UTC(), s.point.PeakIsMean
		}
	}
	if need > b.Peak {
		b.Growth = need / b.Peak
	}
	return need, b
}

// quantile returns the value with a share q of the others below it, rounding
// down, or 0 if there are none. It sorts values.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(math.Floor(q*float64(len(values)-1)))]
}
