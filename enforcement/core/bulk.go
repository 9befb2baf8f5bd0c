package core

import (
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// DecideMany counts and judges n recorded requests, at a cost that does not grow
// with n, and tells refused how many each rule turned away. draw settles the
// rounding. The names must be clean, and may be an overflow bucket's.
//
// It is for virtual time: unlike Decide, it must not run beside Tick.
func (m *Meter) DecideMany(name *Name, n uint64, draw uint32, refused func(Outcome, string, uint64)) wire.Counts {
	b := m.find(name.Service, name.Key)
	if b == nil {
		b = m.place(*name)
	}
	v, gates := m.resolve(b, *name, make([]*gate, 0, 8))
	served, clear := n, n // clear is what no shadow rule refused either
	if v.shadowBelow != 0 {
		served, clear = n-share(n, v.dropBelow, draw), n-share(n, v.shadowBelow, draw)
		refused(Dropped, v.rules[Dropped], n-served)
		refused(ShadowDropped, v.rules[ShadowDropped], served-clear)
	}
	for _, g := range gates {
		if g.shadow {
			passed := g.admitMany(clear, draw)
			refused(ShadowDropped, g.group.Rule, clear-passed)
			clear = passed
		} else if served > 0 {
			passed := g.admitMany(served, draw)
			refused(Dropped, g.group.Rule, served-passed)
			served, clear = passed, min(passed, passed-share(served-clear, below(float64(passed)/float64(served)), draw))
		}
	}
	m.add(*name, b, Admitted, clear)
	m.add(*name, b, ShadowDropped, served-clear)
	m.add(*name, b, Dropped, n-served)
	return wire.Counts{Offered: n, Dropped: n - served, ShadowDropped: served - clear}
}

// admitMany returns how many of n requests pass.
func (g *gate) admitMany(n uint64, draw uint32) uint64 {
	passed := g.cover(share(n, g.passBelow.Load(), draw))
	if g.budget != nil {
		passed = g.budget.cover(passed)
		g.budget.passed.Add(passed)
	}
	g.passed.Add(passed)
	g.refused.Add(n - passed)
	return passed
}

// cover returns how many of n requests the gate has tokens for.
func (g *gate) cover(n uint64) uint64 {
	left := func() uint64 { return uint64(max(0, int64(g.mark.Load()-g.passed.Load()))) }
	if n > left() {
		g.refill(g.clock(), pace.Look)
		g.setMark()
	}
	if n > 0 && left() == 0 && g.covers(1) {
		return 1 // a bucket that holds less than one request passes one when it is full
	}
	return min(n, left())
}
