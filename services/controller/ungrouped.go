package controller

import (
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// A flow is the part of one bucket in one zone that no client counted by group.
type flow struct {
	zone             schema.Zone
	rate, lastSecond float64
	// served is the share that the enforced rules so far let through, and
	// unshadowed the share of that which the shadow rules do.
	served, unshadowed float64
}

// A member is a flow that a rule counts.
type member struct {
	*flow
	key wire.Group
}

// addMembers gives a source's flows to the rules that count them.
func (s *service) addMembers(zone schema.Zone, buckets []*wire.BucketTotal) {
	for _, b := range buckets {
		part := float64(1 - b.Grouped)
		if part == 0 {
			continue
		}
		f := &flow{zone, part * float64(b.Rate), part * float64(b.LastSecond), 1, 1}
		for i, key := range s.index.Groups(b.Key()) {
			s.rules[i].members = append(s.rules[i].members, member{f, key})
		}
	}
}

// countMembers adds what reaches the rule of its flows. Their clients say neither
// what passed nor how fresh a figure is, so both are taken on trust.
func (r *rule) countMembers(now time.Duration) {
	for _, m := range r.members {
		b, g := r.find(now, m.zone, m.key)
		if b == nil {
			continue
		}
		share := m.served
		if r.Mode == schema.ModeShadow {
			share *= m.unshadowed
		}
		rate, lastSecond := share*m.rate, share*m.lastSecond
		g.add(traffic{rate: rate, freshRate: rate, lastSecond: lastSecond, proven: lastSecond, cost: 1})
		b.spent += min(rate*b.governing(g.key).allowance.Ratio(), lastSecond) * (now - b.bucket.at).Seconds()
	}
}

// thinMembers takes the rule's drops from its flows, and lets go of them.
func (r *rule) thinMembers() {
	for _, m := range r.members {
		if match.Enforced(&r.Rule, m.zone) {
			m.served *= r.ratio(m.zone, m.key)
		} else {
			m.unshadowed *= r.ratio(m.zone, m.key)
		}
	}
	r.members = nil
}
