package rulestore

import (
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
)

func TestAScheduleIsKeptAndComparedByValue(t *testing.T) {
	store := connect(t, natstest.Start(t))
	start := time.Date(2031, 3, 1, 6, 0, 0, 0, time.UTC)
	scheduled := func(start time.Time, limits ...float64) schema.Rule {
		return schema.Rule{Name: "r", Limit: 30, Schedule: &schema.Schedule{Start: start, StepSeconds: 3600, Limits: limits}}
	}
	replace(t, store, byFile, "maps", scheduled(start, 30, 10))
	if got := list(t, store)[0].Rules[0].LimitAt(start.Add(time.Hour)); got != 10 {
		t.Errorf("the stored rule's second hour has %g, want 10", got)
	}
	if r := replace(t, store, byFile, "maps", scheduled(start.In(time.FixedZone("", 3600)), 30, 10)); !r.Unchanged() {
		t.Errorf("the same schedule in another time zone: %+v", r)
	}
	if r := replace(t, store, byFile, "maps", scheduled(start, 30, 20)); len(r.Changed) != 1 {
		t.Errorf("another step: %+v", r)
	}
}
