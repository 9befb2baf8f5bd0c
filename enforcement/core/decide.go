package core

import "github.com/grl/grl/schema"

// Decide counts a request and judges it by draw, a uniform random number. For a
// known bucket it takes no lock and allocates nothing.
func (m *Meter) Decide(service, caller, procedure string, cost uint64, draw uint32) (Outcome, string) {
	if caller == "" {
		caller = schema.Unknown // common enough to be spared the slow path
	}
	b := m.table.Load().find(hashNames(m.seed, service, caller, procedure), service, caller, procedure)
	for {
		if b == nil {
			if b = m.place(schema.Bucket{Service: service, Caller: caller, Procedure: procedure}.Clean()); b == nil {
				m.untracked.Add(cost)
				return Admitted, ""
			}
		}
		v := b.verdict.Load()
		if outcome := v.judge(draw); b.counters[outcome].Add(cost)&retired == 0 {
			return outcome, v.rules[outcome]
		}
		m.awaitSweep()
		b = nil
	}
}

// awaitSweep returns once the table no longer holds what is being evicted.
func (m *Meter) awaitSweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
}
