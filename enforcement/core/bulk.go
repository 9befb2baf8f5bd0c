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
	drop := func(rule *string, n uint64) {
		refused(Dropped, *rule, n)
		m.add(*name, b, Dropped, rule, n)
	}
	type shadowDrop struct {
		rule *string
		n    uint64
	}
	shadowed := make([]shadowDrop, 0, 8)
	if v.shadowBelow != 0 {
		served, clear = n-share(n, v.dropBelow, draw), n-share(n, v.shadowBelow, draw)
		drop(&v.rules[Dropped], n-served)
		shadowed = append(shadowed, shadowDrop{&v.rules[ShadowDropped], served - clear})
	}
	for _, g := range gates {
		if g.shadow {
			passed := g.admitMany(clear, draw)
			shadowed = append(shadowed, shadowDrop{&g.group.Rule, clear - passed})
			clear = passed
		} else if served > 0 {
			passed := g.admitMany(served, draw)
			drop(&g.group.Rule, served-passed)
			served, clear = passed, min(passed, passed-share(served-clear, below(float64(passed)/float64(served)), draw))
		}
	}
	m.add(*name, b, Admitted, nil, clear)
	left := served - clear // an enforced rule may since have dropped some
	for _, s := range shadowed {
		refused(ShadowDropped, *s.rule, s.n)
		m.add(*name, b, ShadowDropped, s.rule, min(left, s.n))
		left -= min(left, s.n)
	}
	m.add(*name, b, ShadowDropped, unknownRule, left)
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
