package controller

import (
	"testing"
	"time"
)

func TestAScheduleIsFollowedAndItsHighestValueHoldsOutsideIt(t *testing.T) {
	l := load{"us/a", "a", "/x", 1000}
	r := settle(t, parse(t, "name: r, schedule: {start: 2030-01-01 00:00:20, step: 10s, limits: [200, 800, 0, 400]}"), l)
	r.expectDrop(l, 0.2)
	r.run(20*time.Second - settled)
	for _, want := range []float64{0.8, 0.2, 1, 0.6, 0.2, 0.2} {
		r.run(time.Second) // a step takes effect by the next beat
		r.expectDrop(l, want)
		r.run(8 * time.Second)
		r.expectDrop(l, want)
		r.run(time.Second)
	}
}

// A rule that started afresh would lift its ratio until it was sure again.
func TestANewScheduleKeepsWhatWasLearnt(t *testing.T) {
	l := load{"us/a", "a", "/x", 1030} // too close to the limit to be cut at first sight
	r := settle(t, parse(t, "name: r, limit: 1000"), l)
	r.run(time.Minute) // its bucket takes 33 s to empty
	for _, rule := range []string{
		"name: r, schedule: {start: 2030-01-01, step: 1h, limits: [1000, 2000]}",
		"name: r, schedule: {start: 2030-01-01, step: 1s, limits: [1000]}",
		"name: r, limit: 1000",
	} {
		r.setRules(parse(t, rule))
		r.wait(time.Millisecond)
		r.expectDrop(l, 30.0/1030)
	}
}

func TestAStepDoesNotReorderRules(t *testing.T) {
	a, b := load{"us/a", "a", "/x", 1000}, load{"us/a", "b", "/x", 1000}
	r := settle(t, parse(t,
		"name: first, callers: [a, b], limit: 1000",
		"name: second, callers: [a, c], schedule: {start: 2030-01-01, step: 1h, limits: [100, 2000]}"), a, b)
	// Had the step of 100 put its rule first, b would lose only a tenth.
	r.expectDrop(b, 0.5)
	r.expectDrop(a, 0.9)
}

func TestALimitSetOnFlowingTrafficActsAtOnce(t *testing.T) {
	a, b := load{"us/a", "a", "/x", 180}, load{"eu/a", "a", "/x", 70}
	for name, before := range map[string]string{"lowered": "name: r, limit: 1000", "new": "name: other, limit: 1000"} {
		t.Run(name, func(t *testing.T) {
			r := settleGrouped(t, parse(t, before), a, b)
			r.setRules(parse(t, "name: r, limit: 200"))
			r.run(time.Second)
			r.expectDrop(a, 0.2)
			if control := r.sent[len(r.sent)-1].Control; len(control.Allowances) != 1 || control.Allowances[0].Exempt {
				t.Errorf("clients were left to their ceilings: %+v", control.Allowances)
			}
		})
	}
}
