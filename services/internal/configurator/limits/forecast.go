package limits

import "time"

func init() { kinds["forecast"] = forecast{} }

const (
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
	schedule := newSchedule(now, func(from time.Time) float64 { return max(past.expect(from, peak), leastShare*peak) * margin })
	return Proposal{Limit: peak * margin, Schedule: schedule, Basis: basis}
}

// expect returns the need of the hour that starts at from, or unknown if the past
// says nothing of that time.
func (t *Traffic) expect(from time.Time, unknown float64) float64 {
	// The half hour on each side allows for a late start, or a change of clocks.
	const width = int(scheduleStep/Step) + 2
	first := t.index(from) - 1
	need, weeks := t.mostAt(first, width, slotsPerWeek)
	if weeks == 0 || t.irregular {
		return unknown
	}
	// One week says too little: it may have had an outage at just that time.
	if weeks == 1 {
		need, _ = t.mostAt(first, width, slotsPerDay)
	}
	return max(need, t.risen[(first+1)%slotsPerDay/blockSlots].peak)
}

// mostAt returns the most that width slots needed at each stride before first,
// and how many of those times had ordinary traffic.
func (t *Traffic) mostAt(first, width, stride int) (need float64, times int) {
	for at := first - stride; at+width > 0; at -= stride {
		known := 0
		for i := max(at, 0); i < min(at+width, len(t.slots)); i++ {
			if t.slots[i].ordinary() {
				need, known = max(need, t.need(i)), 1
			}
		}
		times += known
	}
	return need, times
}
