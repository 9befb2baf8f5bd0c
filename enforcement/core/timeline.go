package core

import (
	"time"

	"github.com/grl/grl/schema/pace"
)

const (
	// A history remembers this many looks: a second, and the longest change.
	looks          = 64
	looksPerSecond = int(pace.Interval / pace.Look)
)

// A timeline remembers when each recent look really happened, so that a late
// one does not pass for a surge. All of a Meter's histories share it.
type timeline struct {
	tick      int
	secondAgo int // the look nearest to a second before this one
	recent    int // the first look that is at most pace.Recent before it
	times     [looks]time.Duration
}

// newTimeline pretends to a past, in which nothing was counted.
func newTimeline(now time.Duration) timeline {
	l := timeline{tick: looks, secondAgo: looks - looksPerSecond}
	for back := range looks {
		l.times[slot(l.tick-back)] = now - time.Duration(back)*pace.Look
	}
	return l
}

func slot(tick int) int { return tick & (looks - 1) }

func (l *timeline) now() time.Duration { return l.times[slot(l.tick)] }

func (l *timeline) advance(now time.Duration) {
	now = max(now, l.now()+time.Microsecond)
	l.tick++
	l.times[slot(l.tick)] = now
	l.secondAgo = max(l.secondAgo, l.tick-looks+1)
	for now-l.times[slot(l.secondAgo+1)] > pace.Interval-pace.Look/2 {
		l.secondAgo++
	}
	l.recent = max(l.recent, l.secondAgo)
	for now-l.times[slot(l.recent)] > pace.Recent {
		l.recent++
	}
}

// seconds returns the time between two looks.
func (l *timeline) seconds(from, to int) float64 {
	return float64(l.times[slot(to)]-l.times[slot(from)]) * 1e-9
}
