package pace

import (
	"maps"
	"time"
)

const (
	// A message this much slower than its source's fastest is backlog.
	maxLag = time.Second
	// A backlog drains at once. Lag that lasts is the new normal, as after the
	// sender's machine was suspended.
	lagSettles = 5 * time.Second
	// Two monotonic clocks differ in speed by far less than one part in this.
	maxDrift = 1000
	// Forget is how long a silent source's lag and sequence are remembered.
	Forget = 2 * time.Minute
)

// Lag tells a backlog from current traffic without comparing wall clocks. It
// keeps the smallest gap seen between the sender's uptime and the receiver's.
type Lag struct {
	known, late      bool
	least, lateSince time.Duration
	// Heard is when the last message came.
	Heard time.Duration
}

// Late reports whether a message was held up too long to describe the present.
func (l *Lag) Late(now time.Duration, uptimeMillis int64) bool {
	gap := now - time.Duration(uptimeMillis)*time.Millisecond
	l.least += (now - l.Heard) / maxDrift
	l.Heard = now
	if !l.known || gap < l.least || l.late && now-l.lateSince > lagSettles {
		l.known, l.least = true, gap
	}
	late := gap-l.least > maxLag
	if late && !l.late {
		l.lateSince = now
	}
	l.late = late
	return late
}

// Lags keeps a Lag for each of a bounded number of sources.
type Lags struct{ sources map[string]*Lag }

const maxLags = 1 << 14

// Late is Lag.Late for the named source.
func (ls *Lags) Late(now time.Duration, source string, uptimeMillis int64) bool {
	l := ls.sources[source]
	if l == nil {
		if ls.sources == nil || len(ls.sources) >= maxLags {
			ls.sources = map[string]*Lag{}
		}
		l = new(Lag)
		ls.sources[source] = l
	}
	return l.Late(now, uptimeMillis)
}

// Sweep forgets silent sources.
func (ls *Lags) Sweep(now time.Duration) {
	maps.DeleteFunc(ls.sources, func(_ string, l *Lag) bool { return now-l.Heard > Forget })
}

// A Sender is the controller whose ratios a receiver follows. The zero value
// follows none.
type Sender struct {
	known  bool
	source string
	seq    uint64
	// Heard is when its last message came.
	Heard time.Duration
}

// Accept reports whether to apply a message: the sender's next, or another's once
// the sender is silent. One with no source was written by hand, and has no order.
func (s *Sender) Accept(now time.Duration, source string, seq uint64) bool {
	repeated := source == s.source && source != "" && seq <= s.seq
	rival := source != s.source && now-s.Heard < Silence
	if s.known && (repeated || rival) {
		return false
	}
	*s = Sender{true, source, seq, now}
	return true
}

// Seen recognises duplicates among a source's last 64 sequence numbers.
type Seen struct{ newest, bits uint64 }

// First reports whether seq is new, and records it. A number too old to
// remember is taken for a duplicate: better lost than counted twice.
func (s *Seen) First(seq uint64) bool {
	if seq > s.newest {
		s.bits <<= seq - s.newest
		s.newest = seq
	}
	bit := uint64(1) << (s.newest - seq)
	first := bit != 0 && s.bits&bit == 0
	s.bits |= bit
	return first
}
