// Package aggregator sums the reports of a zone's clients into totals, and into
// the archive's seconds. Core is the pure tier, and Service runs it on NATS.
package aggregator

import (
	"maps"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// What one aggregator will hold. Reports past these are refused and counted.
const (
	maxClients = 250_000
	maxStreams = 50_000
)

const sweepEvery = 10 * time.Second

// Stats are a Core's running figures.
type Stats struct {
	Clients, Streams           int
	Reports, Stale, Refused    int
	RegularTotals, EarlyTotals int
	// Unarchived counts requests that are in no record.
	Unarchived int
}

// A Core turns reports into totals, for any number of zones. It is not safe
// for concurrent use.
type Core struct {
	source string
	shards uint64
	seq    uint64

	warmup    pace.WarmupTimer
	opens     time.Duration
	advanced  time.Duration
	agenda    pace.Agenda[*stream]
	nextSweep time.Duration

	clients map[string]*client
	streams map[streamKey]*stream
	losses  map[streamKey]*loss
	buffer  *archiveBuffer // nil unless an archive is kept
	stats   Stats
}

type client struct {
	zone string
	lag  pace.Lag
	seen pace.Seen
	// left is the sequence number of its final report.
	left uint64
	// first is when it was first heard, and busy when it started or last had traffic.
	first, busy time.Duration
	// The rest is from its last report.
	lasting bool
	faults  wire.Fault
	skew    time.Duration
}

func (c *client) reporting(now time.Duration) bool {
	return c.left == 0 && now-c.lag.Heard <= pace.Hold
}

type streamKey struct{ zone, service string }

// NewCore returns a Core that is warming up. source is unique to this run, and
// shards has a bit for each shard that it hears.
func NewCore(source string, shards uint64, now pace.Instant) *Core {
	c := &Core{source: source, shards: shards, clients: map[string]*client{}, streams: map[streamKey]*stream{}, losses: map[streamKey]*loss{}}
	c.Restart(now)
	return c
}

// Restart begins a warm-up.
func (c *Core) Restart(now pace.Instant) {
	c.warmup.Restart(now.Mono)
	c.opens = c.warmup.Tick(now.Mono)
}

// Warm reports whether the Core has listened for long enough to speak.
func (c *Core) Warm(now pace.Instant) bool { return now.Mono >= c.opens }

// Next returns when to call Advance. An idle Core asks too, or it could not
// tell idleness from a freeze.
func (c *Core) Next() time.Duration {
	return max(min(c.agenda.Next(), c.advanced+pace.Interval), c.opens)
}

// Stats returns the running figures.
func (c *Core) Stats() Stats {
	s := c.stats
	s.Clients, s.Streams = len(c.clients), len(c.streams)
	if c.buffer != nil {
		s.Unarchived = c.buffer.unarchived
	}
	return s
}

// Receive takes a report, which it may keep.
func (c *Core) Receive(now pace.Instant, r *wire.Report) {
	c.stats.Reports++
	from := c.clients[r.Stamp.Source]
	if from == nil {
		if len(c.clients) >= maxClients {
			c.stats.Refused++
			c.buffer.refuse(r)
			return
		}
		from = &client{zone: r.Zone, first: now.Mono, busy: now.Mono - time.Duration(r.Stamp.UptimeMs)*time.Millisecond}
		c.clients[r.Stamp.Source] = from
	}
	if !from.seen.First(r.Stamp.Seq) {
		c.stats.Stale++
		return
	}
	late := from.lag.Late(now.Mono, r.Stamp.UptimeMs)
	if late {
		c.stats.Stale++
	}
	if r.Final {
		from.left = r.Stamp.Seq
	}
	from.lasting, from.faults = r.Lasting, wire.Fault(r.Faults)
	if r.Second != 0 && !late {
		from.skew = now.Wall.Sub(time.Unix(r.Second+1, 0)).Abs()
	}
	for _, part := range r.Services {
		if len(part.Buckets) > 0 {
			from.busy = now.Mono
		}
		c.update(now.Mono, from, r, part, late)
	}
	c.count(now, from, r)
}

func (c *Core) update(now time.Duration, from *client, r *wire.Report, part *wire.ServiceReport, late bool) {
	key := streamKey{r.Zone, part.Service}
	s := c.streams[key]
	switch {
	case late && r.Final && s != nil && s.reports[from] != nil:
		s.withdraw(from)
	case late, s == nil && from.left != 0 && len(part.Groups) == 0:
		return
	case s == nil && len(c.streams) >= maxStreams:
		c.stats.Refused++
		return
	case s == nil:
		s = newStream(key)
		c.streams[key] = s
		fallthrough
	default:
		had := len(s.reports)
		if s.update(now, from, r, part); len(s.reports) > had {
			c.replace(s)
		}
	}
	c.schedule(now, s)
}

func (c *Core) schedule(now time.Duration, s *stream) {
	c.agenda.By(&s.entry, max(now, min(s.due(), s.groups.due())))
}

// Learn takes from a ratio message what the service's rules need of its totals.
func (c *Core) Learn(m *schema.Ratios) {
	if s := c.streams[streamKey{string(m.Zone), m.Service}]; s != nil {
		s.folder = s.folder.Refreshed(m)
		s.unruled = m.EarlyGapMillis == 0
		s.learnt = c.advanced
	}
}

// Advance returns the totals that are due.
func (c *Core) Advance(now pace.Instant) []*wire.Totals {
	c.advanced = now.Mono
	c.opens = c.warmup.Tick(now.Mono)
	if !c.Warm(now) {
		return nil
	}
	if now.Mono >= c.nextSweep {
		c.nextSweep = now.Mono + sweepEvery
		maps.DeleteFunc(c.clients, func(_ string, cl *client) bool { return now.Mono-cl.lag.Heard > pace.Forget })
	}
	var out []*wire.Totals
	for s, ok := c.agenda.Pop(now.Mono); ok; s, ok = c.agenda.Pop(now.Mono) {
		s.note(s.groups.expire(now.Mono))
		if now.Mono < s.due() {
			c.schedule(now.Mono, s)
			continue
		}
		regular := now.Mono >= s.nextRegular
		if regular {
			s.closeInterval(now.Mono, func(from *client, last *report) { c.lose(now.Mono, s, from, last) })
			c.stats.RegularTotals++
		} else {
			c.stats.EarlyTotals++
		}
		out = append(out, c.stamp(now.Mono, s.totals(now.Mono, regular)))
		if len(s.reports)+len(s.groups.reports) == 0 {
			delete(c.streams, s.key)
		} else {
			c.schedule(now.Mono, s)
		}
	}
	return out
}

func (c *Core) stamp(now time.Duration, t *wire.Totals) *wire.Totals {
	c.seq++
	t.Version, t.Shards = wire.Version, c.shards
	t.Stamp = &wire.Stamp{Source: c.source, Seq: c.seq, UptimeMs: now.Milliseconds()}
	return t
}
