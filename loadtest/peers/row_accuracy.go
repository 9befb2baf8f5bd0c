package main

import (
	"fmt"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
	"github.com/grl/grl/loadtest/peers/table"
)

// accuracyRow sends one key through a surge and its aftermath, then through steady overload.
func accuracyRow(l *lab, turn time.Duration) error {
	const calm, surge, steady = caller.Limit * 4 / 5, caller.Limit * 5, caller.Limit * 2
	phases := []caller.Phase{
		{Rate: calm, For: 2 * time.Second},
		{Rate: surge, For: turn},
		{Rate: calm, For: 2 * time.Second},
		{Rate: steady, For: 2 * time.Second}, // not scored: this step is a surge too
		{Rate: steady, For: turn},
	}
	t := table.New(fmt.Sprintf("Holding a limit of %d: steady at %d for %v; a surge from %d to %d for %[3]v, and 2s after it", caller.Limit, steady, turn, calm, surge),
		"system", "steady: excess", "shortfall", "unevenness", "surge: excess", "shortfall", "unevenness")
	for _, s := range []system{l.grlLibrary(), l.ratelimit("ratelimit", fleet, localCache), l.redisRate(),
		l.gubernator("Gubernator"), l.gubernator("Gubernator, leaky", "-leaky"), l.gubernator("Gubernator, GLOBAL", "-global")} {
		// Seconds are the wall clock's, as ratelimit's windows are.
		start := time.Now().Add(1100 * time.Millisecond).Truncate(time.Second)
		plan := caller.Plan{Start: start, Keys: 1, Tick: time.Millisecond, Phases: phases}
		m, err := l.measure(s, plan)
		if err != nil {
			return err
		}
		cells := []string{s.name}
		if m.fellBehind() {
			cells[0] += " (fell behind)"
		}
		for _, scored := range [][]caller.Outcome{between(m.outcomes, plan.Length()-turn, plan.Length()), between(m.outcomes, 0, turn+4*time.Second)} {
			got := scoreOf(scored, caller.Limit)
			cells = append(cells, fmt.Sprintf("%.2f", got.excess), fmt.Sprintf("%.2f", got.shortfall), fmt.Sprintf("%.2f", got.unevenness))
		}
		t.Add(cells...)
	}
	t.Print()
	return nil
}
