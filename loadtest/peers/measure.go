package main

import (
	"log"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
)

// A measurement covers a plan without its first phase, which is for warming up.
type measurement struct {
	outcomes             []caller.Outcome
	callerCPU, serverCPU time.Duration
}

// perDecision gives microseconds for one decision, which are seconds for a million.
func (m measurement) perDecision(cpu time.Duration) float64 {
	return cpu.Seconds() * 1e6 / float64(len(m.outcomes))
}

// fellBehind reports a backlog, with which neither CPU nor latency is that of the offered rate.
func (m measurement) fellBehind() bool { return latency(m.outcomes, 0.9) > 100 }

// warmUp is time enough for connections, and for GRL's first ratios.
const warmUp = 1500 * time.Millisecond

// measure runs a plan on s. Without a Start, it starts at once.
func (l *lab) measure(s system, plan caller.Plan) (m measurement, err error) {
	if l.err != nil {
		return m, l.err
	}
	log.Printf("%s: %v", s.name, plan.Phases)
	if plan.Start.IsZero() {
		plan.Start = time.Now().Add(100 * time.Millisecond)
	}
	plan.Callers = len(s.callers)
	for i, p := range s.callers {
		plan.Index = i
		if err := p.plans.Encode(plan); err != nil {
			return m, p.failure(err)
		}
	}
	l.sleepUntil(plan.Start.Add(plan.Phases[0].For))
	callers, servers := l.cpu(s.callers), l.cpu(s.servers)
	l.sleepUntil(plan.Start.Add(plan.Length()))
	m.callerCPU, m.serverCPU = l.cpu(s.callers)-callers, l.cpu(s.servers)-servers
	for _, p := range s.callers {
		outcomes, err := p.receive()
		l.ok(err)
		m.outcomes = append(m.outcomes, between(outcomes, plan.Phases[0].For, plan.Length())...)
	}
	return m, l.err
}

// A series is one system's measurements of one plan. Its figures are their medians.
type series []measurement

func (s series) cpu() float64 {
	return quantile(s, 0.5, func(m measurement) float64 { return m.perDecision(m.serverCPU) })
}

func (s series) took(q float64) float64 {
	return quantile(s, 0.5, func(m measurement) float64 { return latency(m.outcomes, q) })
}

// takeTurns runs a plan on each system in turn, several times over.
func (l *lab) takeTurns(systems []system, rounds int, plan caller.Plan) ([]series, error) {
	all := make([]series, len(systems))
	for range rounds {
		for i, s := range systems {
			m, err := l.measure(s, plan)
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], m)
		}
	}
	return all, nil
}

func (l *lab) sleepUntil(t time.Time) {
	select {
	case <-time.After(time.Until(t)):
	case <-l.ctx.Done():
	}
}

func (l *lab) cpu(processes []*process) (sum time.Duration) {
	for _, p := range processes {
		spent, err := p.cpu()
		l.ok(err)
		sum += spent
	}
	return sum
}
