package replay

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// Records come only roughly in order, so a second waits for those of other zones
// and replicas, and for reissues. The wait is counted in seconds held and not by
// the newest time seen, which one wrong clock would move.
const (
	longestWait  = 600
	shortestWait = 30
	// Between the two, at most this many buckets and services are held.
	waitingRoom = 300_000
)

// A reducer turns archive records into seconds, by the reader's rule.
type reducer struct {
	waiting []*candidates // in order of time
	size    int
	done    int64 // the last second that left
}

// candidates are the fullest records so far of one second.
type candidates struct {
	second int64
	size   int
	parts  map[partKey]part
}

type partKey struct {
	zone, service string
	shards        uint64
}

type part struct {
	partKey
	offered uint64
	buckets []*wire.BucketRecord
}

// add reports false for a record whose second has left.
func (r *reducer) add(record *wire.Record) bool {
	if record.Second <= r.done {
		return false
	}
	i, found := slices.BinarySearchFunc(r.waiting, record.Second, func(c *candidates, second int64) int { return cmp.Compare(c.second, second) })
	if !found {
		r.waiting = slices.Insert(r.waiting, i, &candidates{second: record.Second, parts: map[partKey]part{}})
	}
	c := r.waiting[i]
	r.size -= c.size
	for _, s := range record.Services {
		p := part{partKey: partKey{record.Zone, s.Service, record.Shards}, buckets: s.Buckets}
		for _, b := range s.Buckets {
			p.offered += b.Offered
		}
		if old, ok := c.parts[p.partKey]; !ok {
			c.parts[p.partKey], c.size = p, c.size+1+len(p.buckets)
		} else if p.offered > old.offered {
			c.parts[p.partKey], c.size = p, c.size+len(p.buckets)-len(old.buckets)
		}
	}
	r.size += c.size
	return true
}

// ready yields the seconds that have waited long enough, or all at the end.
func (r *reducer) ready(end bool) iter.Seq[Second] {
	return func(yield func(Second) bool) {
		for n := len(r.waiting); n > longestWait || n > shortestWait && r.size > waitingRoom || n > 0 && end; n-- {
			c := r.waiting[0]
			r.waiting[0] = nil
			r.waiting, r.size, r.done = r.waiting[1:], r.size-c.size, c.second
			if !yield(c.reduce()) {
				return
			}
		}
	}
}

func (c *candidates) reduce() Second {
	parts := make([]part, 0, len(c.parts))
	for _, p := range c.parts {
		parts = append(parts, p)
	}
	slices.SortFunc(parts, func(a, b part) int {
		return cmp.Or(strings.Compare(a.zone, b.zone), strings.Compare(a.service, b.service),
			cmp.Compare(b.offered, a.offered), cmp.Compare(b.shards, a.shards))
	})
	s := Second{Time: time.Unix(c.second, 0).UTC(), Counts: make([]Count, 0, c.size)}
	var taken uint64
	for i, p := range parts {
		if i > 0 && (p.zone != parts[i-1].zone || p.service != parts[i-1].service) {
			taken = 0
		}
		if p.shards&taken != 0 {
			continue
		}
		taken |= p.shards
		// Replicas list the same buckets in different orders.
		slices.SortStableFunc(p.buckets, func(a, b *wire.BucketRecord) int {
			return wire.Key{Caller: a.Caller, Procedure: a.Procedure}.Compare(wire.Key{Caller: b.Caller, Procedure: b.Procedure})
		})
		for _, b := range p.buckets {
			s.Counts = append(s.Counts, Count{schema.Zone(p.zone), p.service, b.Caller, b.Procedure, b.Offered, b.Dropped, b.ShadowDropped})
		}
	}
	return s
}
