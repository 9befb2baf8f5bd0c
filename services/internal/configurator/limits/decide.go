package limits

import (
	"math"
	"strconv"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

const (
	horizon      = 48 * time.Hour
	scheduleStep = time.Hour
	// A schedule is written again once less than this is left of it.
	renewal = 24 * time.Hour
)

// Decide returns the limit for a series. points are its steps of Step from the
// last s.Window, in order; any with data from after now are ignored. previous is
// the limit in force, or nil.
func Decide(s *Settings, now time.Time, points []usage.Point, previous *Setting) Decision {
	kind := kinds[s.Kind]
	var past *Traffic
	var busy float64
	if kind.NeedsHistory() {
		if previous != nil {
			busy = previous.Busy
		}
		if past = newTraffic(s, now, points, busy); !past.enough {
			kept := s.keep(now, previous)
			return Decision{Setting: kept, Changed: kept != previous, TooLittle: true, Basis: Basis{Data: past.data}}
		}
		busy = past.busy
	}
	p := kind.Propose(s, now, past)
	d := Decision{Basis: p.Basis}
	if past != nil {
		d.LeftOut = past.leftOut(s.Events)
	}
	usual := p.Limit
	var held *Setting // a schedule that no hour may fall below
	if past != nil && previous != nil {
		least, bound := s.leastAllowed(now, past, previous)
		if usual < least {
			usual, d.Bound = least, bound
		}
		// A young series is sparse too, and its hours must be free to take shape.
		if past.broken || past.sparse && p.Limit < previous.Usual*(1-s.MaxFall) {
			held = previous
		}
	}
	usual = roundOff(usual)
	if bounded := s.bound(usual); bounded > usual {
		d.Bound = AtFloor
	} else if bounded < usual {
		d.Bound = AtCeiling
	}
	next := &Setting{Limit: s.bound(usual), Usual: s.bound(usual), Moved: now, Busy: busy, Schedule: p.Schedule}
	s.finish(next, usual/max(p.Limit, math.SmallestNonzeroFloat32), held)
	if previous != nil && !s.worthWriting(now, previous, next) {
		d.Setting = previous
		return d
	}
	if previous != nil && previous.Usual == next.Usual {
		next.Moved = previous.Moved
	}
	d.Setting, d.Changed = next, true
	return d
}

// keep returns previous, unless the policy's bounds or events change it: those
// need no history.
func (s *Settings) keep(now time.Time, previous *Setting) *Setting {
	if previous == nil {
		return nil
	}
	next := *previous
	next.Usual = s.bound(previous.Usual)
	next.Limit, next.Schedule = next.Usual, nil
	if s.Schedules() {
		next.Schedule = newSchedule(now, func(time.Time) float64 { return next.Usual })
	}
	s.finish(&next, 1, nil)
	if next.Usual == previous.Usual && next.Limit == previous.Limit && (next.Limit == next.Usual || !s.worthWriting(now, previous, &next)) {
		return previous
	}
	return &next
}

// leastAllowed lets a limit take one step down a day, and none on doubtful data.
func (s *Settings) leastAllowed(now time.Time, past *Traffic, previous *Setting) (float64, Bound) {
	switch {
	case past.broken || past.sparse || !past.flowing():
		return previous.Usual, Held
	case now.Sub(previous.Moved) < day:
		return previous.Usual, Falling
	}
	return previous.Usual * (1 - s.MaxFall), Falling
}

// roundOff drops the noise of arithmetic, which makes 3.5999999999999996 of 3 × 1.2.
func roundOff(limit float64) float64 {
	limit, _ = strconv.ParseFloat(strconv.FormatFloat(limit, 'g', 14, 64), 64)
	return limit
}

func (s *Settings) bound(limit float64) float64 {
	if s.Ceiling > 0 {
		limit = min(limit, s.Ceiling)
	}
	return max(limit, s.Floor)
}

func newSchedule(now time.Time, limit func(from time.Time) float64) *schema.Schedule {
	schedule := &schema.Schedule{Start: now.UTC().Truncate(scheduleStep), StepSeconds: int64(scheduleStep / time.Second)}
	schedule.Limits = make([]float64, horizon/scheduleStep)
	for i := range schedule.Limits {
		schedule.Limits[i] = limit(schedule.Start.Add(time.Duration(i) * scheduleStep))
	}
	return schedule
}

// finish scales a schedule as its top was scaled, and adds events and bounds.
func (s *Settings) finish(next *Setting, scale float64, held *Setting) {
	schedule := next.Schedule
	if schedule == nil {
		return
	}
	step := time.Duration(schedule.StepSeconds) * time.Second
	for i, limit := range schedule.Limits {
		from := schedule.Start.Add(time.Duration(i) * step)
		usual := limit * scale
		// Hundredths keep the stored schedule short.
		limit = min(math.Ceil(usual*100)/100, next.Usual)
		if held != nil {
			limit = max(limit, min(held.At(from), held.Usual))
		}
		for _, e := range s.Events {
			if e.overlaps(from, step) {
				limit = max(limit, roundOff(usual*e.Multiplier), roundOff(e.Rate*(1+s.Headroom)))
			}
		}
		schedule.Limits[i] = s.bound(limit)
		next.Limit = max(next.Limit, schedule.Limits[i])
	}
}

func (s *Settings) worthWriting(now time.Time, previous, next *Setting) bool {
	differs := func(was, is float64) bool {
		return was != s.bound(was) || math.Abs(is-was) > s.MinChange*was || !s.NeedsHistory() && is != was
	}
	if (previous.Schedule == nil) != (next.Schedule == nil) || differs(previous.Usual, next.Usual) || differs(previous.Limit, next.Limit) {
		return true
	}
	if next.Schedule == nil {
		return false
	}
	if _, covered := previous.Schedule.At(now.Add(renewal)); !covered {
		return true
	}
	for t := now; ; t = t.Add(Step) {
		was, covered := previous.Schedule.At(t)
		if !covered {
			return false
		}
		if differs(was, next.At(t)) {
			return true
		}
	}
}
