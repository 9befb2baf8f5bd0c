// Package sim measures a control law in virtual time. GRL's own law is the
// production cores; the others are baselines. It is not offered to other programs.
package sim

import (
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// The service that a scenario's traffic goes to.
const service = "sim"

// A Scenario is a fleet, its traffic, and what goes wrong.
type Scenario struct {
	Name, About string
	// Notes say what was assumed in reading it.
	Notes []string
	// Duration and Warmup are whole seconds. Scoring starts after Warmup.
	Duration, Warmup time.Duration
	// Limit is the global limit of the whole service, which runs are scored against.
	Limit float64
	Shed  schema.Shed
	// Rules, if given, are enforced in place of Limit and Shed. Only GRL's law
	// can run them.
	Rules []schema.Rule

	Layout  virtual.Layout
	Network virtual.Network
	Traffic []Stream
	Faults  []Fault
	// Unaligned delays steps and faults by a random part of a second, so that they
	// fall inside the whole seconds that a run is scored on.
	Unaligned bool
}

// A Stream is one bucket's requests. They arrive at random (Poisson), each at a
// random one of the stream's clients.
type Stream struct {
	Caller, Procedure string
	// Where restricts the stream to the clients of some regions or zones.
	Where schema.Places
	// Shape gives the rate, and starts over every Repeat if that is set.
	Shape  []Step
	Repeat time.Duration
	// Counts, in place of Shape, gives the exact number of requests in each second.
	Counts []uint64
	// InTurn, if set, sends everything to one client, and moves to the next this often.
	InTurn time.Duration
	// A dropped request is sent again after Backoff, up to Retries times.
	Retries int
	Backoff time.Duration

	// rename, if set, gives each request its own names.
	rename func(*schema.Bucket)
}

// A Step sets the rate from a time on. With Ramp, the rate moves there in a
// straight line from the step before.
type Step struct {
	At   time.Duration
	Rate float64
	Ramp bool
}

// A FaultKind is one way to go wrong.
type FaultKind string

// The faults.
const (
	Kill      FaultKind = "kill"      // processes die, and restart with nothing
	Freeze    FaultKind = "freeze"    // processes stop while their messages queue
	Stall     FaultKind = "stall"     // processes run on while their messages queue, both ways
	Loss      FaultKind = "loss"      // Fault.Share of the messages to processes is lost
	Delay     FaultKind = "delay"     // messages to processes are late by Fault.By
	Skew      FaultKind = "skew"      // wall clocks are wrong by Fault.By
	Partition FaultKind = "partition" // a place is cut off from the rest
	Outage    FaultKind = "outage"    // NATS is down
)

// A Fault lasts For, or to the end if that is zero. Role, Where and Replica
// select its victims, and select all if left out.
type Fault struct {
	Kind    FaultKind
	At, For time.Duration
	Role    virtual.Role
	Where   schema.Place
	Replica int
	By      time.Duration
	Share   float64
}

// inject starts the fault, and returns what repairs it.
func (f Fault) inject(w *virtual.World) (repairs []func()) {
	var each func(*virtual.Node) func()
	switch f.Kind {
	case Partition:
		return []func(){w.Partition(f.Where)}
	case Outage:
		return []func(){w.Outage(f.Where)}
	case Kill:
		each = (*virtual.Node).Kill
	case Freeze:
		each = (*virtual.Node).Freeze
	case Stall:
		each = (*virtual.Node).Stall
	case Loss:
		each = func(n *virtual.Node) func() { return n.Lose(f.Share) }
	case Delay:
		each = func(n *virtual.Node) func() { return n.Delay(f.By) }
	case Skew:
		each = func(n *virtual.Node) func() { return n.Skew(f.By) }
	}
	for _, n := range w.Nodes(f.Role, f.Where, f.Replica) {
		repairs = append(repairs, each(n))
	}
	return repairs
}

// SetClients spreads n clients evenly over the scenario's zones, and gives each
// zone at least one.
func (s *Scenario) SetClients(n int) {
	zones := make([]virtual.Zone, len(s.Layout.Zones))
	for i, z := range s.Layout.Zones {
		zones[i] = virtual.Zone{Name: z.Name, Clients: max(1, (n+len(zones)-1-i)/len(zones))}
	}
	s.Layout.Zones = zones
}

func (s *Scenario) rules() []schema.RuleSet {
	rules := s.Rules
	if rules == nil {
		rules = []schema.Rule{{Name: "limit", Limit: s.Limit, Shed: s.Shed}}
	}
	return []schema.RuleSet{{Service: service, Rules: rules}}
}

func (s *Stream) rate(at time.Duration) float64 {
	if s.Repeat > 0 {
		at %= s.Repeat
	}
	var last Step
	for _, step := range s.Shape {
		if step.At > at {
			if step.Ramp {
				return last.Rate + (step.Rate-last.Rate)*float64(at-last.At)/float64(step.At-last.At)
			}
			break
		}
		last = step
	}
	return last.Rate
}
