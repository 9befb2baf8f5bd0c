package schema

import "time"

// A Schedule gives a rule a limit for each of a run of equal periods.
type Schedule struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"step_seconds"`
	// Limits are in requests a second.
	Limits []float64 `json:"limits"`
}

// At returns the limit at a time, or false if the schedule does not cover it.
func (s *Schedule) At(t time.Time) (float64, bool) {
	if s == nil || s.StepSeconds <= 0 || t.Before(s.Start) {
		return 0, false
	}
	if i := (t.Unix() - s.Start.Unix()) / s.StepSeconds; i < int64(len(s.Limits)) {
		return s.Limits[i], true
	}
	return 0, false
}
