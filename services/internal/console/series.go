package console

import (
	"maps"
	"slices"
	"time"
)

const (
	seriesSeconds = 300
	// Of each service, this many of the tightest rules have a series, and so has
	// any that someone charts.
	chartedRules = 3
)

// recent keeps the last minutes, so that a chart is full when its page opens.
type recent map[seriesKey]*series

// An empty rule means all of the service's traffic.
type seriesKey struct{ service, rule string }

type series struct {
	samples []sample
	asked   time.Time
}

// A sample is small, as there are hundreds for each series. No limit is -1.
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

func (rs recent) record(services []service, now time.Time) {
	add := func(key seriesKey, t traffic, limit float64) {
		if rs[key] == nil {
			rs[key] = new(series)
		}
		rs[key].samples = append(rs[key].samples, sample{uint32(now.Unix()), t.Offered, t.Admitted, float32(limit)})
	}
	for _, s := range services {
		if s.Stale || s.Silent {
			continue // A gap, not a line that looks like news.
		}
		limit := -1.0
		if s.limit != nil {
			limit = *s.limit
		}
		add(seriesKey{service: s.Name}, s.traffic, limit)
		for i, r := range s.rules {
			key := seriesKey{s.Name, r.Name}
			if i < chartedRules || rs[key] != nil && now.Sub(rs[key].asked) < activeFor {
				limit := r.Limit
				if r.Quota != "" {
					limit = -1
				}
				add(key, r.traffic, limit)
			}
		}
	}
	maps.DeleteFunc(rs, func(_ seriesKey, t *series) bool {
		t.samples = slices.DeleteFunc(t.samples, func(s sample) bool { return int64(s.second) <= now.Unix()-seriesSeconds })
		return len(t.samples) == 0 && now.Sub(t.asked) >= activeFor
	})
}

// chart returns a series up to now, and keeps it going for a while.
func (rs recent) chart(key seriesKey, now time.Time) []point {
	const leastSeconds = 30
	if rs[key] == nil {
		rs[key] = new(series)
	}
	t := rs[key]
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
