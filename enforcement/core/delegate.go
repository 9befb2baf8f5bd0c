package core

import "github.com/grl/grl/schema"

// DropRatio returns the share of a bucket's requests that Decide would drop.
func (m *Meter) DropRatio(name schema.Bucket) float64 {
	b := m.place(name.Clean())
	if b == nil {
		return 0
	}
	return float64(b.verdict.Load().dropBelow) / (1 << 32)
}

// Record counts n requests that were served or dropped elsewhere. Shadow rules take
// their share of the served, and draw settles its rounding.
func (m *Meter) Record(name schema.Bucket, n uint64, served bool, draw uint32) {
	name = name.Clean()
	if !served {
		m.add(name, Dropped, n)
		return
	}
	var shadow uint64
	if b := m.place(name); b != nil {
		shadow = share(n, b.verdict.Load().shadowOfServed(), draw)
	}
	m.add(name, Admitted, n-shadow)
	m.add(name, ShadowDropped, shadow)
}

// add counts again if it raced with the bucket's eviction, as Decide does.
func (m *Meter) add(name schema.Bucket, outcome Outcome, n uint64) {
	for n > 0 {
		b := m.place(name)
		if b == nil {
			m.untracked.Add(n)
			return
		}
		if b.counters[outcome].Add(n)&retired == 0 {
			return
		}
		m.awaitSweep()
	}
}

// shadowOfServed returns the shadow's share of what is not dropped, out of 2³².
func (v *verdict) shadowOfServed() uint64 {
	if v.shadowBelow == v.dropBelow {
		return 0
	}
	return uint64(float64(v.shadowBelow-v.dropBelow) / float64(1<<32-v.dropBelow) * (1 << 32))
}
