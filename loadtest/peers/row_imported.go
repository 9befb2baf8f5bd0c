package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
	"github.com/grl/grl/loadtest/peers/table"
)

// importedRow compares envoyproxy/ratelimit and Redis with the gateway and all of
// standalone, on one config. They take turns, and each figure is the median over the rounds.
func importedRow(l *lab, turn time.Duration) error {
	const rate, rounds = 2500, 3
	l.limitEachCaller("hour", 1_000_000)
	plane, natsPort := l.controlPlaneWith(l.imported())
	gateway, port := l.gateway(natsPort, "--service="+caller.Service)
	systems := []system{
		{"GRL", l.actors(1, "rls", port), []*process{plane, gateway}},
		l.ratelimitAsWritten("ratelimit, local cache", 1, localCache),
		l.ratelimitAsWritten("ratelimit, cache and pipelining", 1, localCache, pipelining),
	}
	t := table.New(fmt.Sprintf("An imported limit of a million an hour for each key, at %d requests a second", rate),
		"traffic", "server", "CPU µs", "p50 ms", "p99 ms", "GRL's CPU / this", "GRL's p99 / this")
	for _, traffic := range []struct {
		name string
		keys int
	}{{"10 busy keys", 10}, {"a new key in every request", 0}} {
		turns, err := l.takeTurns(systems, rounds, caller.Plan{Keys: traffic.keys, Tick: time.Millisecond,
			Phases: []caller.Phase{{Rate: rate, For: warmUp}, {Rate: rate, For: turn}}})
		if err != nil {
			return err
		}
		for i, s := range systems {
			own := turns[i]
			cells := []string{traffic.name, s.name, table.Number(own.cpu()), table.Number(own.took(0.5)), table.Number(own.took(0.99))}
			if i > 0 {
				cells = append(cells, table.Number(turns[0].cpu()/own.cpu()), table.Number(turns[0].took(0.99)/own.took(0.99)))
			}
			if slices.ContainsFunc(own, measurement.fellBehind) {
				cells[1] += " (fell behind)"
			}
			t.Add(cells...)
		}
	}
	t.Print()
	return nil
}

// imported returns the rules that grl makes of envoyproxy/ratelimit's config.
func (l *lab) imported() string {
	var notes strings.Builder
	cmd := l.command("grl", "rules", "import", ratelimitConfig)
	cmd.Stderr = &notes
	rules, err := cmd.Output()
	if err != nil {
		l.ok(fmt.Errorf("grl rules import: %w\n%s", err, &notes))
	}
	return string(rules)
}
