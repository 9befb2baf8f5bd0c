package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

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

func (s *Schedule) highest() float64 {
	if s == nil || len(s.Limits) == 0 {
		return 0
	}
	return slices.Max(s.Limits)
}

// check returns the first thing that is wrong.
func (s *Schedule) check() error {
	if s == nil {
		return nil
	}
	err := cmp.Or(labelled("start", checkYear(s.Start)), labelled("step", checkStep(s.StepSeconds)), labelled("limits", checkSteps(len(s.Limits))))
	for _, limit := range s.Limits {
		err = cmp.Or(err, labelled("limits", checkLimit(limit)))
	}
	return err
}

func checkStep(seconds int64) error {
	if seconds < 1 || seconds > int64(maxStep/time.Second) {
		return fmt.Errorf("%d seconds is out of range; want a second to a year", seconds)
	}
	return nil
}

func checkSteps(n int) error {
	if n == 0 {
		return errors.New("the list is empty; give a limit for each step")
	}
	return checkCount(n, maxSteps, "steps")
}
