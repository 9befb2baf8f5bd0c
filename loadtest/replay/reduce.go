package replay

import (
	"cmp"
	"iter"
	"maps"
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
	parts  map[stream][]part // one for each mask
}

type stream struct{ zone, service string }

func (s stream) compare(t stream) int {
	return cmp.Or(strings.Compare(s.zone, t.zone), strings.Compare(s.service, t.service))
}

// A part is what one record holds of a stream.
type part struct {
	wire.Coverage
	buckets []*wire.BucketRecord
}

// add reports false for a record whose second has left.
func (r *reducer) add(record *wire.Record) bool {
	if record.Second <= r.done {
		return false
	}
	i, found := slices.BinarySearchFunc(r.waiting, record.Second, func(c *candidates, second int64) int { return cmp.Compare(c.second, second) })
	if !found {
		r.waiting = slices.Insert(r.waiting, i, &candidates{second: record.Second, parts: map[stream][]part{}})
	}
	c := r.waiting[i]
	r.size -= c.size
	for _, s := range record.Services {
		p := part{wire.Coverage{Shards: record.Shards}, s.Buckets}
		for _, b := range s.Buckets {
			p.Total = p.Total.Plus(b.Counts())
		}
		c.add(stream{record.Zone, s.Service}, p)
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

func (c *candidates) add(of stream, p part) {
	held := c.parts[of]
	switch i := slices.IndexFunc(held, func(h part) bool { return h.Shards == p.Shards }); {
	case i < 0:
		c.parts[of], c.size = append(held, p), c.size+1+len(p.buckets)
	case p.Compare(held[i].Coverage) < 0:
		c.size += len(p.buckets) - len(held[i].buckets)
		held[i] = p
	}
}

func (c *candidates) reduce() Second {
	s := Second{Time: time.Unix(c.second, 0).UTC(), Counts: make([]Count, 0, c.size)}
	for _, of := range slices.SortedFunc(maps.Keys(c.parts), stream.compare) {
		for _, p := range wire.ChooseRecords(c.parts[of], func(p part) wire.Coverage { return p.Coverage }) {
			// Replicas list the same buckets in different orders.
			slices.SortStableFunc(p.buckets, func(a, b *wire.BucketRecord) int { return a.Key().Compare(b.Key()) })
			for _, b := range p.buckets {
				s.Counts = append(s.Counts, Count{
					Zone: schema.Zone(of.zone), Service: of.service, Caller: b.Caller, Procedure: b.Procedure,
					Offered: b.Offered, Dropped: b.Dropped, ShadowDropped: b.ShadowDropped,
				})
			}
		}
	}
	return s
}
