package sim

import (
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// A FaultKind is one way to go wrong.
type FaultKind string

// The faults.
const (
	Kill      FaultKind = "kill"      // processes die, and restart with nothing
	Stop      FaultKind = "stop"      // as Kill, but clients first send their last reports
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

// schedule sets the fault to start after a further delay, and calls changed after
// its start and after its repair.
func (f Fault) schedule(w *virtual.World, delay time.Duration, changed func()) {
	w.At(f.At+delay, func() {
		repairs := f.inject(w)
		changed()
		if f.For == 0 {
			return
		}
		w.At(w.Now()+f.For, func() {
			for _, repair := range repairs {
				repair()
			}
			changed()
		})
	})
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
	case Stop:
		each = (*virtual.Node).Stop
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
