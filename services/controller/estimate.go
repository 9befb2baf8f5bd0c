package controller

import (
	"math"
	"time"

	"github.com/grl/grl/schema/pace"
)

const (
	// A mean covers about this many requests, within the two bounds in seconds.
	// So a high rate is followed closely and a low one is not mistaken for its noise.
	memoryRequests = 1500
	shortestMemory = 0.5
	longestMemory  = 30
	// A second, shorter mean catches changes too small to show in one reading.
	recentMemory = 3

	jumpDeviations  = 3.0
	driftDeviations = 2.5
	// A change takes two intervals to reach every client's report, and one change
	// tends to follow another. For this long, each reading replaces those before.
	unsettled = 5 * pace.Interval
)

// An estimate averages a rate since it last changed.
type estimate struct {
	long, recent mean
	at, jumped   time.Duration
}

// A mean is a rate, and the seconds of traffic that it is worth.
type mean struct{ rate, seconds float64 }

func (m *mean) fold(rate, elapsed, memory float64) {
	m.seconds = min(m.seconds+elapsed, memory)
	m.rate += (rate - m.rate) * min(1, elapsed/m.seconds)
}

// differs reports whether other is too far from m for both to be one rate.
func (m mean) differs(other mean, deviations float64) bool {
	seconds := 1 / (1/m.seconds + 1/other.seconds)
	return math.Abs(pace.Deviations(other.rate*seconds, m.rate*seconds)) > deviations
}

func (e *estimate) observe(now time.Duration, t traffic) {
	reading := mean{t.rate, 1}
	if t.variance > 0 {
		reading.seconds = min(max(t.rate, t.lastSecond)/t.variance, longestMemory)
	}
	reading.seconds = max(reading.seconds, 1e-3)
	elapsed := (now - e.at).Seconds()
	e.at = now
	if e.long.seconds == 0 || e.long.differs(reading, jumpDeviations) {
		e.jumped = now
	}
	if now-e.jumped < unsettled {
		reading.seconds = min(reading.seconds, 1)
		e.long, e.recent = reading, reading
		return
	}
	memory := min(max(memoryRequests/max(e.long.rate, 1), shortestMemory), longestMemory)
	e.long.fold(t.rate, elapsed, memory)
	e.recent.fold(t.rate, elapsed, min(memory, recentMemory))
	if e.long.differs(e.recent, driftDeviations) {
		e.long = e.recent
	}
}

// noise returns the standard deviation of the rate.
func (e *estimate) noise() float64 { return math.Sqrt(e.long.rate / max(e.long.seconds, 1)) }
