package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	bucketIdle  = time.Minute
	serviceIdle = 10 * time.Minute
	// A crowded level gives up this fraction of its room each second, lightest
	// first. Names take the room in the order that they come, which favours the
	// heavy, and only those stay. So junk cannot keep a real name out.
	turnover = 8
)

// sweep evicts what is idle or in the way, and returns the services that left.
// An evicted bucket leaves the table at once, but stays in reports until all of
// its counts have gone out.
func (m *Meter) sweep(now time.Duration) (gone []string) {
	m.lags.Sweep(now)
	m.flush()
	changed := false
	for _, s := range m.evictableServices(now) {
		s.evicted, changed = true, true
		m.failOpen(s)
		delete(m.byName, s.name)
		m.serviceCount.Add(-1)
		gone = append(gone, s.name)
	}
	for _, s := range m.services {
		s.buckets = slices.DeleteFunc(s.buckets, func(b *bucket) bool { return b.evicted && b.reported == b.total })
		for _, b := range s.buckets {
			b.sweepRefusals(now)
			if !b.evicted && (s.evicted || b.level < wire.Levels && now-b.active > bucketIdle) {
				m.evict(b)
				changed = true
			}
		}
	}
	for level := range wire.Levels {
		changed = m.turnOver(level) || changed
	}
	m.services = slices.DeleteFunc(m.services, func(s *service) bool { return len(s.buckets) == 0 })
	if changed {
		m.rebuild()
	}
	m.sweepGates()
	return gone
}

func (m *Meter) evict(b *bucket) {
	b.retire()
	if b.level < wire.Levels {
		b.owner.used[b.level].Add(-1)
		m.used[b.level].Add(-1)
	}
}

// turnOver makes room at one level, in each crowded service and then in the
// table as a whole. It reports whether it evicted anything.
func (m *Meter) turnOver(level int) bool {
	// A report carries evicted buckets beside the new, so its size depends on
	// no service losing more than its share.
	lost := map[*service]int{}
	evictLightest := func(services ...*service) {
		for _, b := range m.lightest(services, level) {
			if lost[b.owner] < wire.Room[level]/turnover {
				lost[b.owner]++
				m.evict(b)
			}
		}
	}
	for _, s := range m.services {
		if s.crowded[level].Swap(false) {
			evictLightest(s)
		}
	}
	if m.crowded[level].Swap(false) {
		evictLightest(m.services...)
	}
	return len(lost) > 0
}

// lightest returns the share of a level's buckets that is due to turn over.
func (m *Meter) lightest(services []*service, level int) []*bucket {
	var live []*bucket
	for _, s := range services {
		for _, b := range s.buckets {
			if !b.evicted && b.level == level {
				b.weight = b.history.lastSecond(&m.line)
				live = append(live, b)
			}
		}
	}
	slices.SortStableFunc(live, func(a, b *bucket) int { return cmp.Compare(a.weight, b.weight) })
	return live[:(len(live)+turnover-1)/turnover]
}

// evictableServices returns the idle ones or, if there is no room, the lightest
// of those that have had time to learn that no rule concerns them.
func (m *Meter) evictableServices(now time.Duration) []*service {
	full := len(m.byName) >= MaxServices
	var found []*service
	for _, s := range m.services {
		unruled := now-s.born > pace.Hold && (s.policy == nil || s.policy.earlyGap == 0)
		if !s.pinned && !s.evicted && (now-s.active > serviceIdle || full && unruled) {
			found = append(found, s)
		}
	}
	if !full {
		return found
	}
	weights := make(map[*service]float64, len(found))
	for _, s := range found {
		for _, b := range s.buckets {
			weights[s] += b.history.lastSecond(&m.line)
		}
	}
	slices.SortStableFunc(found, func(a, b *service) int { return cmp.Compare(weights[a], weights[b]) })
	return found[:min(len(found), MaxServices/turnover)]
}
