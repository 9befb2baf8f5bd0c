package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
	"github.com/grl/grl/loadtest/peers/table"
)

// envoyRow compares the servers of Envoy's rate limit protocol. They take turns,
// and each figure is the median over the rounds.
func envoyRow(l *lab, turn time.Duration) error {
	const rate, rounds = 5 * caller.Limit, 3
	systems := []system{l.grlGateway(), l.floor(), l.ratelimit("ratelimit, local cache", 1, localCache), l.ratelimit("ratelimit, cache and pipelining", 1, localCache, pipelining)}
	t := table.New(fmt.Sprintf("Envoy's protocol, at %d requests a second", rate),
		"offered / limit", "server", "admitted", "CPU µs", "p50 ms", "p99 ms", "GRL's CPU / this", "GRL's p99 / this")
	for _, keys := range []int{10, 1} {
		turns, err := l.takeTurns(systems, rounds, caller.Plan{Keys: keys, Tick: time.Millisecond, Phases: []caller.Phase{{Rate: rate, For: warmUp}, {Rate: rate, For: turn}}})
		if err != nil {
			return err
		}
		for i, s := range systems {
			admitted := quantile(turns[i], 0.5, func(m measurement) float64 { return admittedShare(m.outcomes) })
			cells := []string{fmt.Sprint(float64(rate) / float64(keys*caller.Limit)), s.name, fmt.Sprintf("%.0f%%", 100*admitted),
				table.Number(turns[i].cpu()), table.Number(turns[i].took(0.5)), table.Number(turns[i].took(0.99))}
			if i > 0 {
				cells = append(cells, table.Number(turns[0].cpu()/turns[i].cpu()), table.Number(turns[0].took(0.99)/turns[i].took(0.99)))
			}
			if slices.ContainsFunc(turns[i], measurement.fellBehind) {
				cells[1] += " (fell behind)"
			}
			t.Add(cells...)
		}
	}
	t.Print()
	return nil
}
