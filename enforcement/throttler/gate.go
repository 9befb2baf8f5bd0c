package throttler

import (
	"container/list"
	"math"
	"time"
)

const (
	tick = 100 * time.Millisecond
	// lease is the longest that a request holds a slot. One that is silent for
	// longer is a stream or a long poll, or is lost.
	lease = 10 * time.Second
)

// A gate is the throttler without its lock and clock. It is open while its
// watch sees no standing queue, and otherwise keeps the bound of a search.
// Times are since the throttler was made.
type gate struct {
	usual  baselines
	watch  watch
	search *search // nil while open

	holders list.List // of *request, oldest first
	refused uint64

	now, ticked time.Duration
}

type request struct {
	kind  kind
	start time.Duration
	slot  *list.Element // nil if it holds none
	ended bool
}

func (g *gate) bound() float64 {
	if g.search == nil {
		return math.Inf(1)
	}
	return float64(g.search.bound)
}

// enter returns nil to refuse.
func (g *gate) enter(now time.Duration, k kind) *request {
	g.advance(now)
	if g.search != nil && g.holders.Len() >= g.search.bound {
		g.refused++
		g.search.noteRefusal()
		return nil
	}
	r := &request{kind: k, start: now}
	// A procedure that is not known to answer may be a stream, and a thousand
	// idle streams are no queue.
	if g.usual[k].known() {
		r.slot = g.holders.PushBack(r)
	}
	return r
}

func (g *gate) leave(now time.Duration, r *request, abandoned bool) {
	g.advance(now)
	if r.ended {
		return
	}
	g.end(r)
	usual, latency := &g.usual[r.kind], now-r.start
	if g.search != nil && r.slot != nil && !abandoned {
		g.search.noteAnswer(math.Exp(usual.level))
	}
	if latency >= lease {
		return
	}
	if g.search == nil && usual.known() {
		g.watch.answers.add(usual.slowness(latency))
	}
	if g.search == nil || !usual.known() {
		usual.learn(now, latency)
	}
}

func (g *gate) end(r *request) {
	r.ended = true
	if r.slot != nil {
		g.holders.Remove(r.slot)
	}
}

// advance does what time has made due. Every event calls it first, which saves
// a timer.
func (g *gate) advance(now time.Duration) {
	if g.search != nil {
		g.search.elapse(now-g.now, g.holders.Len())
	}
	g.now = now
	elapsed := now - g.ticked
	if elapsed < tick {
		return
	}
	g.ticked = now
	g.expire()

	switch {
	case g.search == nil:
		if g.watch.tick(elapsed, g.holders.Len(), g.slowness()) {
			g.search = newSearch(g.watch.calmInFlight)
		}
	case g.search.tick(elapsed):
		// The instance copes, at whatever latency it has now, so that is the usual.
		g.search, g.usual, g.watch = nil, baselines{}, watch{age: warmUp}
	}
}

func (g *gate) expire() {
	for g.holders.Len() > 0 {
		oldest := g.holders.Front().Value.(*request)
		if g.now-oldest.start < lease {
			return
		}
		g.end(oldest)
		if g.search == nil {
			g.usual[oldest.kind] = baseline{} // nothing is wrong, so it streams
		}
	}
}

// slowness judges the last tick by its answers or, if it had none, by how long
// the open requests have waited.
func (g *gate) slowness() float64 {
	m := g.watch.answers
	if m.count == 0 {
		for e := g.holders.Front(); e != nil; e = e.Next() {
			if r := e.Value.(*request); g.usual[r.kind].known() {
				m.add(g.usual[r.kind].slowness(g.now - r.start))
			}
		}
	}
	return m.value()
}
