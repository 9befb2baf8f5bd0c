// Package virtual runs a fleet in virtual time, on one goroutine. The same seed
// gives the same run.
package virtual

import (
	"math/rand/v2"
	"time"
)

// A World is a clock, what is due on it, and the network.
type World struct {
	// Start is the wall-clock time at which the run begins.
	Start time.Time

	rng    *rand.Rand
	now    time.Duration
	events []event // a binary heap; container/heap would box each one
	order  uint64

	network
	nodes []*Node // guests apart
	added int
}

type event struct {
	at    time.Duration
	order uint64
	run   func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// NewWorld returns a World at time zero.
func NewWorld(seed uint64, start time.Time, net Network) *World {
	return &World{Start: start, rng: rand.New(rand.NewPCG(seed, 1)), network: newNetwork(net)}
}

// Now returns the time since the start.
func (w *World) Now() time.Duration { return w.now }

// Phase returns a random time within period.
func (w *World) Phase(period time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(period)))
}

// At runs f at the given time, or at once if that has passed.
func (w *World) At(at time.Duration, f func()) {
	w.order++
	w.events = append(w.events, event{max(at, w.now), w.order, f})
	for i := len(w.events) - 1; i > 0; {
		parent := (i - 1) / 2
		if !w.events[i].before(&w.events[parent]) {
			break
		}
		w.events[i], w.events[parent] = w.events[parent], w.events[i]
		i = parent
	}
}

// Every runs f on n, at a random phase of period, whenever n is running.
func (w *World) Every(n *Node, period time.Duration, f func()) {
	var tick func()
	tick = func() {
		if n.left {
			return
		}
		if n.Running() {
			f()
		}
		w.At(w.now+period, tick)
	}
	w.At(w.now+w.Phase(period), tick)
}

// RunUntil runs everything that is due before end.
func (w *World) RunUntil(end time.Duration) {
	for len(w.events) > 0 && w.events[0].at < end {
		e := w.pop()
		w.now = e.at
		e.run()
	}
	w.now = end
}

// RunThrough is RunUntil, and also runs what is due at end itself.
func (w *World) RunThrough(end time.Duration) {
	w.RunUntil(end + 1)
	w.now = end
}

func (w *World) pop() event {
	first, last := w.events[0], len(w.events)-1
	w.events[0], w.events[last] = w.events[last], event{}
	w.events = w.events[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && w.events[child+1].before(&w.events[child]) {
			child++
		}
		if child >= last || !w.events[child].before(&w.events[i]) {
			return first
		}
		w.events[i], w.events[child] = w.events[child], w.events[i]
		i = child
	}
}
