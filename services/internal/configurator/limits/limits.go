// Package limits turns one series of past traffic into a limit. It is pure: the
// planner and the backtest call the same Decide.
package limits

import (
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

// A Kind is one way to find a limit. To add one, write a file that implements
// this and registers itself.
type Kind interface {
	// Propose may assume that there is enough traffic, if NeedsHistory said so.
	Propose(s *Settings, now time.Time, past *Traffic) Proposal
	NeedsHistory() bool
	// Schedules reports whether proposals have a schedule, which events need.
	Schedules() bool
}

var kinds = map[string]Kind{}

// Kinds returns the names of the kinds, sorted.
func Kinds() []string { return slices.Sorted(maps.Keys(kinds)) }

// Settings are the numbers of one policy.
type Settings struct {
	// Kind is one of Kinds.
	Kind string
	// Window is how far back to learn from, and MinHistory the least data to act on.
	Window, MinHistory time.Duration
	// Headroom is added to what traffic needs: 0.2 is a fifth more.
	Headroom float64
	// Floor and Ceiling bound every limit. A Ceiling of 0 is none.
	Floor, Ceiling float64
	// MaxFall is the share by which a limit may fall in a day.
	MaxFall float64
	// MinChange is the least share by which a limit must move to be rewritten.
	MinChange float64
	// Quota is the limit of the fixed kind.
	Quota  float64
	Events []Event
}

// Defaults returns the settings of a policy that gives none.
func Defaults() Settings {
	return Settings{Kind: "history", Window: 28 * day, MinHistory: 7 * day, Headroom: 0.2, Floor: 1, MaxFall: 0.1, MinChange: 0.03}
}

// NeedsHistory reports whether Decide reads any points.
func (s *Settings) NeedsHistory() bool { return kinds[s.Kind].NeedsHistory() }

// Schedules reports whether limits vary by the hour, and so can take in Events.
func (s *Settings) Schedules() bool { return kinds[s.Kind].Schedules() }

// An Event is planned capacity: at least Rate, and Multiplier times the usual.
type Event struct {
	Name             string
	From, To         time.Time
	Rate, Multiplier float64
}

func (e *Event) overlaps(from time.Time, length time.Duration) bool {
	return e.From.Before(from.Add(length)) && e.To.After(from)
}

// A Proposal is what a Kind would set, before the bounds that all kinds share.
type Proposal struct {
	// Limit is the highest that the rule needs without any event.
	Limit    float64
	Schedule *schema.Schedule
	Basis    Basis
}

// A Basis is why a limit has its number.
type Basis struct {
	Peak       float64   `json:"peak,omitempty"`
	PeakTime   time.Time `json:"peak_time,omitzero"`
	PeakIsMean bool      `json:"peak_is_mean,omitempty"`
	// Growth, if above 1, multiplies the peak, because all traffic has lately
	// been that much higher.
	Growth float64 `json:"growth,omitempty"`
	// Ignored is how much time was set aside as a surge, throttled or an event.
	Ignored time.Duration `json:"ignored,omitempty"`
	// Data is how much of the window had ordinary traffic.
	Data time.Duration `json:"data,omitempty"`
}

// A Setting is a limit that is, or could be, in force.
type Setting struct {
	// Limit holds outside the Schedule, and is at least its highest value.
	Limit    float64          `json:"limit"`
	Schedule *schema.Schedule `json:"schedule,omitempty"`
	// Usual is Limit without planned events. Falls are bounded on this, so that an
	// event's capacity ends with the event.
	Usual float64 `json:"usual"`
	// Moved is when Usual last changed.
	Moved time.Time `json:"moved"`
	// Busy is the mean rate of a busy day when the limit was set. It tells an
	// outage that has outlasted the window from light traffic.
	Busy float64 `json:"busy,omitempty"`
}

// At returns the limit at a time.
func (s *Setting) At(t time.Time) float64 {
	if limit, ok := s.Schedule.At(t); ok {
		return limit
	}
	return s.Limit
}

// A Bound is what kept a limit from being the traffic's need plus headroom.
type Bound string

// The bounds.
const (
	AtFloor   Bound = "floor"
	AtCeiling Bound = "ceiling"
	// Falling means that the limit is on its way down, a step each day.
	Falling Bound = "falling"
	// Held means that a gap or an outage keeps the limit from falling.
	Held Bound = "held"
)

// A Decision is the outcome for one rule.
type Decision struct {
	// Setting is nil if there is too little history and no limit yet.
	Setting *Setting
	// Changed is false if Setting is the previous one.
	Changed bool
	// TooLittle means that there was not enough history to propose anything.
	TooLittle bool
	Basis     Basis
	Bound     Bound
	// LeftOut has the steps whose peak taught nothing, events aside, in order.
	LeftOut []usage.Point
}
