package main

import (
	"fmt"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
	"github.com/grl/grl/loadtest/peers/table"
)

// quotasRow compares the CPU of every process under a daily quota for each key.
func quotasRow(l *lab, turn time.Duration) error {
	const rate = 10_000
	t := table.New("CPU seconds of the whole system for a million decisions under a quota, at 10,000 a second",
		"traffic", "system", "admitted", "callers", "servers", "all", "p99, ms", "GRL / this")
	for _, c := range []struct {
		name        string
		keys, daily int
	}{
		{"100 busy keys, each allowed a million", 100, 1_000_000},
		{"100 keys that have used up their 10", 100, 10},
		{"a new key in every request", 0, 10},
	} {
		var ours float64
		for i, start := range []func(daily int) system{l.grlQuota, l.redisQuota} {
			s := start(c.daily)
			m, err := l.measure(s, caller.Plan{Keys: c.keys, Tick: 5 * time.Millisecond,
				Phases: []caller.Phase{{Rate: rate, For: 2 * warmUp}, {Rate: rate, For: turn}}})
			if err != nil {
				return err
			}
			s.stop()
			all := m.perDecision(m.callerCPU + m.serverCPU)
			cells := []string{c.name, s.name, fmt.Sprintf("%.0f%%", 100*admittedShare(m.outcomes)), table.Number(m.perDecision(m.callerCPU)),
				table.Number(m.perDecision(m.serverCPU)), table.Number(all), table.Number(latency(m.outcomes, 0.99))}
			if i == 0 {
				ours = all
			} else {
				cells = append(cells, table.Number(ours/all))
			}
			t.Add(cells...)
		}
	}
	t.Print()
	return nil
}

func (l *lab) grlQuota(daily int) system {
	plane, natsPort := l.controlPlaneWith(fmt.Sprintf("{service: %s, rules: [{name: daily, per: [user], quota: %d/day}]}", caller.Service, daily))
	return system{"GRL", l.actors(fleet, "grl_quota", natsPort), []*process{plane}}
}

func (l *lab) redisQuota(daily int) system {
	redis, port := l.redis()
	s := system{name: "redis_rate", servers: []*process{redis}}
	for range fleet {
		s.callers = append(s.callers, l.caller("actor", fmt.Sprint("-daily=", daily), "redis_rate", loopback(port)))
	}
	return s
}

// stop keeps a system that has been measured from taking the next one's CPU.
func (s system) stop() {
	for _, p := range append(s.callers, s.servers...) {
		_ = p.cmd.Process.Kill() // it may have exited
	}
}
