package backtest

import (
	"sort"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
)

// A Change is a limit, in requests a second, and when it took effect.
type Change struct {
	Time  time.Time `json:"time"`
	Limit float64   `json:"limit"`
}

// A Timeline is changes in order. Before the first there is no limit.
type Timeline []Change

// At returns the limit at a time, or false if there is none yet.
func (l Timeline) At(t time.Time) (float64, bool) {
	if i := l.index(t.Unix()); i >= 0 {
		return l[i].Limit, true
	}
	return 0, false
}

func (l Timeline) index(unix int64) int {
	return sort.Search(len(l), func(i int) bool { return l[i].Time.Unix() > unix }) - 1
}

func (l *Timeline) set(t time.Time, limit float64) {
	if n := len(*l); n == 0 || (*l)[n-1].Limit != limit {
		*l = append(*l, Change{t, limit})
	}
}

// follow adds what a controller makes of a setting between two runs.
func (l *Timeline) follow(s *limits.Setting, from, to time.Time) {
	l.set(from, s.At(from))
	if s.Schedule == nil {
		return
	}
	step := time.Duration(s.Schedule.StepSeconds) * time.Second
	for t := s.Schedule.Start; t.Before(to); t = t.Add(step) {
		if t.After(from) {
			l.set(t, s.At(t))
		}
	}
}

// apply returns how many of a row's requests were above the limits, and how
// many the limits had room for.
func (l Timeline) apply(r *Row) (clipped, room float64) {
	for i := max(l.index(r.Start), 0); i < len(l) && l[i].Time.Unix() < r.End; i++ {
		from, to := max(r.Start, l[i].Time.Unix()), r.End
		if i+1 < len(l) {
			to = min(to, l[i+1].Time.Unix())
		}
		share := float64(to-from) / float64(r.End-r.Start)
		clipped += share * r.above(l[i].Limit)
		room += share * l[i].Limit * float64(r.Seconds)
	}
	return clipped, room
}
