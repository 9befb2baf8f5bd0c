// Package pace holds the timing that the loop's tiers share: how often they
// speak, how long they believe each other, and how they tell news from a
// backlog. It is not offered to other programs.
package pace

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// Interval is the time between regular messages.
	Interval = time.Second
	// Warmup is how long a replica listens before it speaks: an interval, and
	// slack for jitter.
	Warmup = Interval + 200*time.Millisecond
	// Silence is when a receiver turns from its replica to another.
	Silence = Interval + 300*time.Millisecond
	// Hold is how long a silent source still counts. It bridges one lost message.
	Hold = 2*Interval + 500*time.Millisecond
	// Look is the time between a client's looks at its counters.
	Look = 25 * time.Millisecond
)

// An Instant is a moment on both clocks. Control runs on Mono alone; Wall
// labels counts for the archive and ends rules.
type Instant struct {
	Mono time.Duration
	Wall time.Time
}

// A Clock is how a shell reads the time. Mono counts from NewClock.
type Clock struct{ start time.Time }

// NewClock starts a clock.
func NewClock() Clock { return Clock{time.Now()} }

// Now reads the clock.
func (c Clock) Now() Instant {
	now := time.Now()
	return Instant{Mono: now.Sub(c.start), Wall: now.Round(0)}
}

// NextBeat returns the first time after now on a grid of Interval whose phase
// comes from name. That spreads regular messages with no source of randomness.
func NextBeat(now time.Duration, name string) time.Duration {
	phase := time.Duration(xxhash.Sum64String(name) % uint64(Interval))
	return now + Interval - (now+phase)%Interval
}

// An Allowance is a token bucket, kept as the time at which it is full again.
// The zero value is full.
type Allowance struct{ full time.Duration }

// Ready returns the first time at which no more than credit is owed.
func (a *Allowance) Ready(credit time.Duration) time.Duration { return a.full - credit }

// Spend takes what needs cost to earn back.
func (a *Allowance) Spend(now, cost time.Duration) { a.full = max(a.full, now) + cost }

// Forgive lets at most the given debt stand.
func (a *Allowance) Forgive(now, debt time.Duration) { a.full = min(a.full, now+debt) }

// A Gate keeps a replica quiet until it has listened for a full interval. A
// process that was frozen has not been listening, so it warms up again.
type Gate struct{ opens, last time.Duration }

// Restart begins the warm-up.
func (g *Gate) Restart(now time.Duration) { g.opens, g.last = now+Warmup, now }

// Pass notes that the replica is running, and returns when it may speak.
func (g *Gate) Pass(now time.Duration) time.Duration {
	if now-g.last > Hold {
		g.Restart(now)
	}
	g.last = now
	return g.opens
}
