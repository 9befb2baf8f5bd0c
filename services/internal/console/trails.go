package console

import (
	"maps"
	"slices"
	"time"
)

const (
	trailSeconds = 300
	// Of each service, this many of the tightest rules have a trail, and so has
	// any that someone charts.
	trailedRules = 3
)

// trails keeps the last minutes, so that a chart is full when its page opens.
type trails map[trailKey]*trail

// An empty rule means all of the service's traffic.
type trailKey struct{ service, rule string }

type trail struct {
	samples []sample
	asked   time.Time
}

// A sample is small, as there are hundreds for each trail. No limit is -1.
type sample struct {
	second                   uint32
	offered, admitted, limit float32
}

// A point is one step of a chart. What is not known is left out.
type point struct {
	Time     int64    `json:"time"`
	Offered  *float32 `json:"offered,omitempty"`
	Admitted *float32 `json:"admitted,omitempty"`
	Peak     *float32 `json:"peak,omitempty"`
	Limit    *float32 `json:"limit,omitempty"`
	LimitNow *float32 `json:"limit_now,omitempty"`
}

func (ts trails) record(services []service, now time.Time) {
	add := func(key trailKey, t traffic, limit float64) {
		if ts[key] == nil {
			ts[key] = new(trail)
		}
		ts[key].samples = append(ts[key].samples, sample{uint32(now.Unix()), t.Offered, t.Admitted, float32(limit)})
	}
	for _, s := range services {
		if s.Stale || s.Silent {
			continue // A gap, not a line that looks like news.
		}
		limit := -1.0
		if s.limit != nil {
			limit = *s.limit
		}
		add(trailKey{service: s.Name}, s.traffic, limit)
		for i, r := range s.rules {
			key := trailKey{s.Name, r.Name}
			if i < trailedRules || ts[key] != nil && now.Sub(ts[key].asked) < attention {
				add(key, r.traffic, r.Limit)
			}
		}
	}
	maps.DeleteFunc(ts, func(_ trailKey, t *trail) bool {
		t.samples = slices.DeleteFunc(t.samples, func(s sample) bool { return int64(s.second) <= now.Unix()-trailSeconds })
		return len(t.samples) == 0 && now.Sub(t.asked) >= attention
	})
}

// chart returns a trail up to now, and keeps it going for a while.
func (ts trails) chart(key trailKey, now time.Time) []point {
	const leastSeconds = 30
	if ts[key] == nil {
		ts[key] = new(trail)
	}
	t := ts[key]
	t.asked = now

	points := []point{{Time: now.Unix() - leastSeconds}}
	if len(t.samples) > 0 && int64(t.samples[0].second) <= points[0].Time {
		points = nil
	}
	last := now.Unix()
	gap := func(until int64) {
		if until-last > int64(staleAfter/time.Second) {
			points = append(points, point{Time: last + 1}, point{Time: until - 1})
		}
	}
	for _, s := range t.samples {
		gap(int64(s.second))
		p := point{Time: int64(s.second), Offered: &s.offered, Admitted: &s.admitted}
		if s.limit >= 0 {
			p.Limit = &s.limit
		}
		points, last = append(points, p), p.Time
	}
	gap(now.Unix())
	if len(t.samples) == 0 {
		points = append(points, point{Time: now.Unix()})
	}
	return points
}
