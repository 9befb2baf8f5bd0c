package aggregator

import (
	"slices"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// Past this many groups of a service, a new name is counted only in its client.
const maxGroups = 1 << 16

// A groupTable sums what the clients of one stream count for its rules.
type groupTable struct {
	byKey   map[wire.Group]*group
	groups  []*group
	reports []*groupReport
	// expires is when the first of the reports may be overdue.
	expires time.Duration
}

type group struct {
	key     wire.Group
	holders int
	// An even surge moves its rate only once, and its counts until they prove it.
	rate, recent movement
	// Since the last totals.
	passed   uint64
	refused  bool
	sum      groupSum // scratch
	estimate estimate
}

// A groupReport is what one client last said of its groups.
type groupReport struct {
	heard, expires time.Duration
	listed         bool // in groupTable.reports
	regular, final bool
	counts         []*wire.GroupCount
	groups         []*group // of each count
}

// spend counts what passed. Unlike rates, that holds in any order of reports.
func (t *groupTable) spend(counts []*wire.GroupCount) (groups []*group) {
	for _, c := range counts {
		g := t.group(c.Group())
		if g != nil {
			g.passed, g.refused = min(g.passed+c.Passed, wire.MaxGroupRate), g.refused || c.Refused
		}
		groups = append(groups, g)
	}
	return groups
}

func (t *groupTable) group(key wire.Group) *group {
	g := t.byKey[key]
	switch {
	case g != nil:
	case len(t.groups) < maxGroups || !key.Named() && len(t.groups) < 2*maxGroups:
		if t.byKey == nil {
			t.byKey = map[wire.Group]*group{}
		}
		g = &group{key: key}
		t.byKey[key], t.groups = g, append(t.groups, g)
	case key.Caller != "":
		return t.group(key.Common())
	}
	return g
}

// replace puts next in the place of a client's last report, and reports whether
// some sum has moved.
func (t *groupTable) replace(last *groupReport, next groupReport) (moved bool) {
	old := *last
	next.listed, *last = old.listed, groupReport{}
	old.each(func(g *group, c *wire.GroupCount) { g.count(c, -1) })
	next.each(func(g *group, c *wire.GroupCount) { g.count(c, +1) })
	early := !next.regular
	for _, r := range [...]*groupReport{&old, &next} {
		r.each(func(g *group, _ *wire.GroupCount) {
			rising := early && !g.refused && g.recent.step > 0
			rateMoved, recentMoved := g.rate.settle(early), g.recent.settle(early)
			moved = moved || rateMoved || rising && recentMoved
		})
	}
	if len(next.counts) > 0 && !next.listed {
		next.listed, t.reports = true, append(t.reports, last)
	}
	if len(next.counts) > 0 && (len(t.reports) == 1 || next.expires < t.expires) {
		t.expires = next.expires
	}
	*last = next
	return moved
}

// count adds a client's count to the group, or takes it out.
func (g *group) count(c *wire.GroupCount, sign int) {
	g.holders += sign
	g.rate.step += float64(sign) * float64(c.Rate)
	g.recent.step += float64(sign) * float64(c.Recent)
}

func (r *groupReport) each(f func(*group, *wire.GroupCount)) {
	for i, g := range r.groups {
		if g != nil {
			f(g, r.counts[i])
		}
	}
}

// expire forgets overdue reports, and reports whether some sum has moved.
func (t *groupTable) expire(now time.Duration) (moved bool) {
	if now < t.due() {
		return false
	}
	first := pace.Never
	t.reports = slices.DeleteFunc(t.reports, func(r *groupReport) bool {
		if now < r.expires {
			first = min(first, r.expires)
			return false
		}
		moved = t.replace(r, groupReport{regular: true}) || moved
		r.listed = false
		return true
	})
	t.expires = max(first, now+pace.Look)
	return moved
}

func (t *groupTable) large() bool { return len(t.reports) > pace.LargeZone }

// due returns when to call expire.
func (t *groupTable) due() time.Duration {
	if len(t.reports) == 0 {
		return pace.Never
	}
	return t.expires
}

// A groupSum is a group's figures, as they are being added up.
type groupSum struct {
	rate, lastSecond, recent, cost, age float64
	freshRate, freshRecent              float64
	squares                             float64 // of each lastSecond
	sample
}

// totals sums the reports, in at most so many bytes, and notes that they were told.
func (t *groupTable) totals(now time.Duration, bytes int) []*wire.GroupCount {
	window := min(pace.Fresh, pace.Interval*sampleSize/time.Duration(max(1, len(t.reports))))
	sampled := 0.0
	for _, r := range t.reports {
		age := now - r.heard
		inSample := t.large() && r.regular && age < window
		if inSample {
			sampled++
		}
		r.each(func(g *group, c *wire.GroupCount) { g.sum.add(c, age, r.final, inSample) })
	}
	// Clients that have died must not count in a proof. The pace of reports leaves
	// them out, but a stall can bunch reports up.
	size := poll{sampled, float64(len(t.reports)), min(float64(len(t.reports)), sampled*float64(pace.Interval)/float64(window))}

	var counts []*wire.GroupCount
	t.groups = slices.DeleteFunc(t.groups, func(g *group) bool {
		if g.holders == 0 && g.passed == 0 {
			delete(t.byKey, g.key)
			return true
		}
		counts = append(counts, g.tell(now, size))
		return false
	})
	return wire.FitGroups(counts, bytes)
}

func (s *groupSum) add(c *wire.GroupCount, age time.Duration, final, inSample bool) {
	rate := float64(c.Rate)
	if final {
		// What a client sent before it left is demand for a second, but no rate now.
		rate = float64(c.LastSecond)
	}
	s.rate, s.lastSecond, s.cost = s.rate+rate, s.lastSecond+float64(c.LastSecond), max(s.cost, float64(c.Cost))
	s.recent += float64(c.Recent)
	s.squares += float64(c.LastSecond) * float64(c.LastSecond)
	if age <= pace.Fresh {
		s.freshRecent += float64(c.Recent)
	}
	if final {
		return
	}
	s.age += rate * age.Seconds()
	if age <= pace.Fresh {
		s.freshRate += rate
	}
	if inSample {
		s.sample.add(c)
	}
}

// tell returns the group's sums.
func (g *group) tell(now time.Duration, size poll) *wire.GroupCount {
	s, e := g.sum, g.estimate
	if size.reports >= smallestSample {
		e = s.estimate(now, size, s.lastSecond, s.squares)
	}
	c := wire.NewGroupCount(g.key)
	c.Passed, c.Refused, c.Cost = g.passed, g.refused, float32(s.cost)
	if s.rate > 0 {
		c.Age = float32(s.age / s.rate)
	}
	*g = group{key: g.key, holders: g.holders, rate: movement{told: s.rate}, recent: movement{told: s.recent}, estimate: e}
	if now < e.until {
		s.rate, s.freshRate, s.lastSecond = e.rate, e.rate, e.lastSecond
	}
	if now == e.at {
		s.recent, s.freshRecent = max(s.recent, e.recent), max(s.freshRecent, e.recent)
	}
	bounded := func(x float64) float32 { return float32(min(x, wire.MaxGroupRate)) }
	c.Rate, c.LastSecond, c.Recent = bounded(s.rate), bounded(s.lastSecond), bounded(s.recent)
	c.FreshRate, c.FreshRecent = bounded(s.freshRate), bounded(s.freshRecent)
	return c
}
