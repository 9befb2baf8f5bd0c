package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
)

// second spreads n requests evenly over one second, and admits those that pass.
func second(at, n int, passes func(i int) bool) (outcomes []caller.Outcome) {
	for i := range n {
		due := time.Duration(at)*time.Second + time.Duration(i)*time.Second/time.Duration(n)
		outcomes = append(outcomes, caller.Outcome{Due: due, Allowed: passes(i)})
	}
	return outcomes
}

func first(n int) func(int) bool { return func(i int) bool { return i < n } }
func every(n int) func(int) bool { return func(i int) bool { return i%n == 0 } }

func TestScore(t *testing.T) {
	const limit = 100
	for name, c := range map[string]struct {
		outcomes []caller.Outcome
		want     score
	}{
		"within the limit":      {second(0, 80, every(1)), score{}},
		"good traffic dropped":  {second(0, 80, every(2)), score{shortfall: 0.4}},
		"exact and even":        {second(0, 500, every(5)), score{unevenness: 1}},
		"a fixed window":        {second(0, 500, first(100)), score{unevenness: 5}},
		"no limit":              {second(0, 500, every(1)), score{excess: 4, unevenness: 1}},
		"nothing passes":        {second(0, 500, first(0)), score{shortfall: 1}},
		"seconds do not cancel": {slices.Concat(second(3, 200, first(50)), second(1, 200, first(200))), score{1, 0.5, 2.5}},
	} {
		got := scoreOf(c.outcomes, limit)
		if off := math.Abs(got.excess-c.want.excess) + math.Abs(got.shortfall-c.want.shortfall) + math.Abs(got.unevenness-c.want.unevenness); !(off < 1e-9) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWindowAndShare(t *testing.T) {
	all := slices.Concat(second(0, 10, every(1)), second(1, 20, every(4)), second(2, 10, every(1)))
	if in := between(all, time.Second, 2*time.Second); len(in) != 20 || admittedShare(in) != 0.25 {
		t.Errorf("the middle second has %d requests and admits %v, want 20 and 0.25", len(in), admittedShare(in))
	}
}

func TestLatency(t *testing.T) {
	var outcomes []caller.Outcome
	for i := 200; i > 0; i-- {
		outcomes = append(outcomes, caller.Outcome{Took: time.Duration(i) * time.Second})
	}
	for q, want := range map[float64]float64{0.5: 100_000, 0.99: 198_000, 1: 200_000} {
		if got := latency(outcomes, q); got != want {
			t.Errorf("quantile %v is %v ms, want %v", q, got, want)
		}
	}
}
