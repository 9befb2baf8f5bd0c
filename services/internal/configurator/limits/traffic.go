package limits

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/usage"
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
	// points are all that were taken in, even those of an outage.
	points []*usage.Point

	// busy is the mean rate of a busy day.
	busy float64
	data time.Duration
	// enough to propose a limit. It may miss traffic that still exists if it is
	// broken by a gap in the last day, or sparse over the window.
	enough, broken, sparse bool
	// irregular traffic has peaks that keep to no time of day.
	irregular bool
	// growths scale older slots, for traffic that has grown at all hours.
	growths [2]growth
	// risen holds, for each block of the day that has grown by itself, a slot
	// that shows its new level.
	risen [slotsPerDay / blockSlots]slot
}

type slot struct {
	point      *usage.Point // nil in a gap or an outage
	peak, mean float64
	// throttled traffic can show growth but sets no peak. A surge does neither.
	// An event counts as a surge, and is also planned.
	throttled, surge, planned bool
}

func (s *slot) known() bool    { return s.point != nil && !s.surge }
func (s *slot) ordinary() bool { return s.known() && !s.throttled }

// newTraffic is told how busy the traffic was before the window, if that is known.
func newTraffic(s *Settings, now time.Time, points []usage.Point, busy float64) *Traffic {
	from := now.Add(-s.Window)
	t := &Traffic{start: from.UTC().Truncate(day)}
	t.now = t.index(now)
	t.slots = make([]slot, (t.now/slotsPerDay+1)*slotsPerDay)
	for i := range points {
		if p := &points[i]; p.Time >= from.Unix() && p.Time+int64(p.Seconds) <= now.Unix() {
			t.add(p, s.Events)
			t.points = append(t.points, p)
		}
	}
	t.dropOutages(busy)
	// Time before a caller's first request is not its history.
	first := slices.IndexFunc(t.slots, func(s slot) bool { return s.mean > 0 })
	if first < 0 {
		return t
	}
	t.measureGrowth(first)
	t.markSurges()
	t.acceptHabits()
	t.findRises()

	known, lately, teaches := 0, 0, false
	for i := range t.slots {
		if t.slots[i].point == nil {
			continue
		}
		if known++; i > t.now-slotsPerDay {
			lately++
		}
		teaches = teaches || t.slots[i].ordinary() && t.slots[i].peak > 0
	}
	t.data = time.Duration(known) * Step
	// Half of the time may be idle: some callers run only on weekdays. And where
	// the window is no longer than the least history, it may start at an idle time.
	age := time.Duration(t.now+1-first) * Step
	t.enough = teaches && age >= min(s.MinHistory, s.Window-day) && 2*t.data >= s.MinHistory
	t.broken = lately < slotsPerDay*3/4
	t.sparse = 3*known < 2*(t.now+1-t.index(from))
	return t
}

// flowing reports whether there was traffic in about the last hour. If not, an
// outage may have begun that is still too short to show.
func (t *Traffic) flowing() bool {
	return slices.ContainsFunc(t.slots[max(t.now-2, 0):t.now+1], func(s slot) bool { return s.mean > outageShare*t.busy })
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
	s.planned = planned(p, events)
	s.surge = s.planned
	for i, end := t.index(at), t.index(at.Add(lengthOf(p)-1)); i <= min(end, t.now); i++ {
		t.slots[i] = s
	}
}

func lengthOf(p *usage.Point) time.Duration { return max(Step, time.Duration(p.Seconds)*time.Second) }

func planned(p *usage.Point, events []Event) bool {
	return slices.ContainsFunc(events, func(e Event) bool { return e.overlaps(time.Unix(p.Time, 0), lengthOf(p)) })
}

// leftOut returns the points whose peak is not believed in full. A burst on a day
// that is otherwise idle is among them, since that day counts as an outage.
func (t *Traffic) leftOut(events []Event) (points []usage.Point) {
	for _, p := range t.points {
		s := &t.slots[t.index(time.Unix(p.Time, 0))]
		if believed := s.ordinary() && s.peak >= p.Peak; !believed && p.Peak > 0 && !planned(p, events) {
			points = append(points, *p)
		}
	}
	return points
}

func (t *Traffic) days() [][]slot { return slices.Collect(slices.Chunk(t.slots, slotsPerDay)) }

// dropOutages turns days with next to no traffic into gaps. An outage can
// outlast the window, so it also judges by how busy the traffic was before.
func (t *Traffic) dropOutages(before float64) {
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
		means[d] /= max(n, 1)
		if means[d] > outageShare*before {
			active = append(active, means[d])
		}
	}
	t.busy = quantile(active, 0.75)
	for d, slots := range days {
		if means[d] <= outageShare*max(t.busy, before) {
			clear(slots)
		}
	}
}

// need returns what slot i would ask for if it came again now.
func (t *Traffic) need(i int) float64 {
	factor := 1.0
	for _, g := range t.growths {
		if i < g.before {
			factor = max(factor, g.factor)
		}
	}
	return factor * t.slots[i].peak
}

// Peak returns the most that ordinary traffic needs, and how that was found.
func (t *Traffic) Peak() (need float64, b Basis) {
	b.Data = t.data
	consider := func(s *slot, needs float64) {
		if needs > need {
			need = needs
			b.Peak, b.PeakTime, b.PeakIsMean = s.peak, time.Unix(s.point.PeakTime, 0).UTC(), s.point.PeakIsMean
		}
	}
	for i := range t.slots {
		if s := &t.slots[i]; s.ordinary() {
			consider(s, t.need(i))
		} else if s.point != nil {
			b.Ignored += Step
		}
	}
	for i := range t.risen {
		consider(&t.risen[i], t.risen[i].peak)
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
