package core

import (
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// Decide counts a request and judges it by draw, a uniform random number. For a
// known bucket it takes no lock and allocates nothing.
func (m *Meter) Decide(service, caller, procedure string, cost uint64, draw uint32) (Outcome, string) {
	b := m.table.Load().find(hashNames(m.seed, service, caller, procedure), service, caller, procedure)
	for {
		if b == nil {
			if b = m.place(schema.Bucket{Service: service, Caller: caller, Procedure: procedure}); b == nil {
				m.untracked.Add(cost)
				return Admitted, ""
			}
		}
		outcome, rule := b.verdict.Load().judge(draw)
		if b.counters[outcome].Add(cost)&retired == 0 {
			return outcome, rule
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

// place finds or makes the bucket for names that the table does not hold as
// given. It locks only to add one, so a flood of junk names does not queue. It
// returns nil when there is no room for another service.
func (m *Meter) place(raw schema.Bucket) *bucket {
	name := raw.Clean()
	rest := m.find(name.Service, wire.Rest)
	if rest == nil {
		if rest = m.addService(name.Service); rest == nil {
			return nil
		}
	}
	s := rest.owner
	for level, key := range s.folder.Load().Levels(wire.Key{Caller: name.Caller, Procedure: name.Procedure}) {
		if b := m.find(s.name, key); b != nil {
			return b
		}
		if m.hasRoom(s, level) {
			if b := m.addBucket(s, key, level); b != nil {
				return b
			}
		} else if !s.crowded[level].Load() {
			s.crowded[level].Store(true)
		}
	}
	return rest
}

func (m *Meter) find(service string, key wire.Key) *bucket {
	return m.table.Load().find(m.hash(service, key), service, key.Caller, key.Procedure)
}

// hash sets overflow buckets apart, so that Decide never finds one by the raw
// names of a request.
func (m *Meter) hash(service string, key wire.Key) uint64 {
	h := hashNames(m.seed, service, key.Caller, key.Procedure)
	if wire.IsOverflow(key.Caller) || wire.IsOverflow(key.Procedure) {
		return ^h
	}
	return h
}

func (m *Meter) hasRoom(s *service, level int) bool {
	return int(s.used[level].Load()) < wire.Room[level] && int(m.used[level].Load()) < wire.Room[level]*fullServices
}

func (m *Meter) addService(name string) *bucket {
	if m.serviceCount.Load() >= MaxServices {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.byName[name]; s != nil {
		return s.buckets[0]
	}
	if len(m.byName) >= MaxServices {
		return nil
	}
	s := &service{name: strings.Clone(name), born: m.line.now(), active: m.line.now()}
	m.services = append(m.services, s)
	m.byName[s.name] = s
	m.serviceCount.Add(1)
	return m.insert(s, wire.Rest, wire.Levels)
}

func (m *Meter) addBucket(s *service, key wire.Key, level int) *bucket {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.find(s.name, key); b != nil || s.evicted || !m.hasRoom(s, level) {
		return b
	}
	s.used[level].Add(1)
	m.used[level].Add(1)
	return m.insert(s, key, level)
}

func (m *Meter) insert(s *service, key wire.Key, level int) *bucket {
	// A copy, so that the table does not pin the request that the names came from.
	var names strings.Builder
	names.Grow(len(key.Caller) + len(key.Procedure))
	names.WriteString(key.Caller)
	names.WriteString(key.Procedure)
	b := &bucket{
		hash:    m.hash(s.name, key),
		service: s.name, caller: names.String()[:len(key.Caller)], procedure: names.String()[len(key.Caller):],
		owner:  s,
		ledger: &ledger{level: level, active: m.line.now()},
	}
	b.verdict.Store(s.policy.verdictFor(key))
	s.buckets = append(s.buckets, b)
	if t := m.table.Load(); t.full() {
		m.rebuild()
	} else {
		t.add(b)
	}
	return b
}

func (m *Meter) rebuild() {
	n := 0
	for _, s := range m.services {
		n += len(s.buckets)
	}
	t := newTable(n)
	for _, s := range m.services {
		for _, b := range s.buckets {
			if !b.evicted {
				t.add(b)
			}
		}
	}
	m.table.Store(t)
}
