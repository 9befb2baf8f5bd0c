package limits

import (
	"time"

	"github.com/grl/grl/schema"
)

func init() { kinds["forecast"] = forecast{} }

const (
	horizon      = 48 * time.Hour
	scheduleStep = time.Hour
	// No hour's limit is below this share of the peak's. A quiet hour has capacity
	// to spare, and is where traffic is least predictable.
	leastShare = 0.4
	// An hour is judged on a few weeks' samples where the peak has over a
	// thousand, so it gets this much more.
	forecastError = 1.1
)

// forecast gives each coming hour the most that was needed at about that time
// in past weeks.
type forecast struct{}

func (forecast) NeedsHistory() bool { return true }
func (forecast) Schedules() bool    { return true }

func (forecast) Propose(s *Settings, now time.Time, past *Traffic) Proposal {
	peak, basis := past.Peak()
	margin := forecastError * (1 + s.Headroom)
	schedule := &schema.Schedule{Start: now.UTC().Truncate(scheduleStep), StepSeconds: int64(scheduleStep / time.Second)}
	for ahead := time.Duration(0); ahead < horizon; ahead += scheduleStep {
		need := past.expect(schedule.Start.Add(ahead), peak)
		schedule.Limits = append(schedule.Limits, max(need, leastShare*peak)*margin)
	}
	return Proposal{Limit: peak * margin, Schedule: schedule, Basis: basis}
}

// expect returns the need of the hour that starts at from, or unknown if the past
// says nothing of that time.
func (t *Traffic) expect(from time.Time, unknown float64) float64 {
	// The half hour on each side allows for a late start, or a change of clocks.
	const width = int(scheduleStep/Step) + 2
	first := t.index(from) - 1
	need, known := 0.0, false
	for at := first - slotsPerWeek; at+width > 0; at -= slotsPerWeek {
		for i := max(at, 0); i < min(at+width, len(t.slots)); i++ {
			if t.slots[i].ordinary() {
				need, known = max(need, t.need(i)), true
			}
		}
	}
	if !known || t.irregular {
		return unknown
	}
	return need
}
