package core

import (
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// A policy is a service's live ratio message, indexed. The nil policy admits
// everything.
type policy struct {
	source         string
	seq            uint64
	heard, expires time.Duration
	earlyGap       time.Duration

	exact    map[wire.Key]*verdict
	patterns []patternVerdict
}

type patternVerdict struct {
	caller, procedure schema.Pattern
	verdict           *verdict
}

// Apply takes a ratio message, unless it is old, held up, or from another
// replica while the one being followed still speaks.
func (m *Meter) Apply(now pace.Instant, msg *schema.Ratios) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.byName[msg.Service]
	// A message with no source was written by hand, and has no order to check.
	stamped := msg.Source != ""
	if s == nil || stamped && m.lags.Late(now.Mono, msg.Source, msg.UptimeMillis) {
		return
	}
	if p := s.policy; p != nil {
		if p.source == msg.Source && stamped && msg.Seq <= p.seq {
			return
		}
		if p.source != msg.Source && now.Mono-p.heard < pace.Silence {
			return
		}
	}
	s.folder.Store(s.folder.Load().Refreshed(msg))
	s.setPolicy(newPolicy(now.Mono, msg))
}

func newPolicy(now time.Duration, msg *schema.Ratios) *policy {
	p := &policy{
		source: msg.Source, seq: msg.Seq,
		heard: now, expires: now + time.Duration(msg.TTLMillis)*time.Millisecond,
		earlyGap: time.Duration(msg.EarlyGapMillis) * time.Millisecond,
		exact:    make(map[wire.Key]*verdict, len(msg.Ratios)),
	}
	// Neighbours mostly agree, and sharing keeps their verdict in the cache.
	var shared *verdict
	for _, r := range msg.Ratios {
		if v := newVerdict(r); shared == nil || *shared != v {
			shared = new(v)
		}
		if r.Pattern {
			p.patterns = append(p.patterns, patternVerdict{schema.Pattern(r.Caller), schema.Pattern(r.Procedure), shared})
		} else if key := (wire.Key{Caller: r.Caller, Procedure: r.Procedure}); p.exact[key] == nil {
			p.exact[key] = shared
		}
	}
	return p
}

func (p *policy) verdictFor(key wire.Key) *verdict {
	if p == nil {
		return admitAll
	}
	if v, ok := p.exact[key]; ok {
		return v
	}
	for _, e := range p.patterns {
		if e.caller.Matches(key.Caller) && e.procedure.Matches(key.Procedure) {
			return e.verdict
		}
	}
	return admitAll
}

func (s *service) setPolicy(p *policy) {
	s.policy = p
	for _, b := range s.buckets {
		b.verdict.Store(p.verdictFor(b.key()))
	}
}

func (s *service) expire(now time.Duration) {
	if s.policy != nil && now >= s.policy.expires {
		s.setPolicy(nil)
	}
}
