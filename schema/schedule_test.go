package schema

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

var scheduleStart = time.Date(2031, 3, 1, 6, 0, 0, 0, time.UTC)

func TestTheHighestLimitHoldsOutsideASchedule(t *testing.T) {
	sets, err := ParseRules("f.yaml", []byte(oneRule("schedule: {start: 2031-03-01 06:00, step: 1h, limits: [20, 1800/min, 10]}")))
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[time.Duration]float64{
		-time.Nanosecond: 30, 0: 20, time.Hour - time.Nanosecond: 20, time.Hour: 30, 3*time.Hour - time.Second: 10, 3 * time.Hour: 30, 1e5 * time.Hour: 30,
	} {
		if got := sets[0].Rules[0].LimitAt(scheduleStart.Add(after)); got != want {
			t.Errorf("%v after the start: %g, want %g", after, got, want)
		}
	}
}

func TestAScheduleReadsAsMeant(t *testing.T) {
	want := withDefaults(Rule{Name: "r", Limit: 2000, Schedule: &Schedule{Start: scheduleStart, StepSeconds: 1800, Limits: []float64{1000, 5}}})
	for _, schedule := range []string{
		"schedule: {start: 2031-03-01T06:00:00Z, step: 30m, limits: [1000, 5]}",
		"Schedule:|  Start: 1 Mar 2031 07:00 +01:00|  STEP: 1800S|  limits:|  - 1,000|  - 300/min",
	} {
		got, err := ParseRules("f.yaml", []byte(oneRule(strings.Split("limit: 2000|"+schedule, "|")...)))
		if err != nil || !reflect.DeepEqual(got[0].Rules[0], want) {
			t.Errorf("%s: got %+v, %v", schedule, got, err)
		}
	}
}

func TestAWrongScheduleInAFileHasOneCause(t *testing.T) {
	for fields, want := range map[string]string{
		"step: 1h, limits: [5]":                       "f.yaml:5: start is missing",
		"start: 1969-12-31, step: 1h, limits: [5]":    "f.yaml:5: start: the year 1969",
		"start: 2031-03-01, step: 60, limits: [5]":    `f.yaml:5: step: "60" is not a length of time`,
		"start: 2031-03-01, step: 1.5s, limits: [5]":  "whole",
		"start: 2031-03-01, step: 9000h, limits: [5]": "f.yaml:5: step: 32400000 seconds is out of range",
		"start: 2031-03-01, step: 1h, limits: []":     "f.yaml:5: limits: the list is empty",
		"start: 2031-03-01, step: 1h, limits: [0.5]":  "f.yaml:5: limits: 0.5 a second is below the least limit",
		"start: 2031-03-01, step: 1h, limits: [11]":   "f.yaml:4: limit: 10 is below the schedule's highest value, 11",

		"start: 2031-03-01, step: 1h, limits: [" + strings.Repeat("5, ", maxSteps) + "5]": "f.yaml:5: limits: 1001 steps are too many",
	} {
		_, err := ParseRules("f.yaml", []byte(oneRule("limit: 10", "schedule: {"+fields+"}")))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60s: got %v, want only %q", fields, err, want)
		}
	}
}

func TestAWrongScheduleInCodeIsRefused(t *testing.T) {
	for want, s := range map[string]Schedule{
		"schedule: start":             {StepSeconds: 1, Limits: []float64{5}},
		"schedule: step":              {Start: scheduleStart, Limits: []float64{5}},
		"schedule: limits: the list":  {Start: scheduleStart, StepSeconds: 1},
		"schedule: limits: NaN":       {Start: scheduleStart, StepSeconds: 1, Limits: []float64{5, math.NaN()}},
		"schedule: limits: 1001":      {Start: scheduleStart, StepSeconds: 1, Limits: make([]float64, maxSteps+1)},
		"limit: 10 is below the sche": {Start: scheduleStart, StepSeconds: 1, Limits: []float64{11}},
	} {
		set := RuleSet{Service: "maps", Rules: []Rule{{Name: "r", Limit: 10, Schedule: &s}}}
		if err := set.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
