package aggregator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// A second's reports arrive over the next one. It closes this long after the
	// first of them, which is about 3 s after it began.
	closeAfter = 2 * time.Second
	// A client's clock may be this many seconds from ours, either way. A closed
	// second is kept as long, so that late counts can reissue its full sum.
	maxSkew = 150
	// A record ends with the service that takes it past this. The largest service
	// adds 700 KB, and a small record keeps the control loop's wait short.
	splitBytes = 128 << 10
	// What the seconds may hold, by an estimate in bytes.
	archiveBudget = 512 << 20
	sheetBytes    = 500
)

// A ledger sums whole counts by the wall-clock second that clients give them.
type ledger struct {
	sheets map[sheetKey]*sheet
	// closing has the sheets with open pages, in the order in which they are due.
	closing      []*sheet
	size, budget int
	// Seconds up to horizon were forgotten early, for want of room.
	horizon   int64
	nextSweep time.Duration
	// unarchived counts requests that are in no record.
	unarchived int
}

type sheetKey struct {
	zone   string
	second int64
}

// A sheet is one second of one zone, with a page for each service.
type sheet struct {
	key   sheetKey
	pages map[string]*page
	open  []*page
	due   time.Duration
}

// keepArchive makes the Core sum whole counts from now on, for nextRecord.
func (c *Core) keepArchive() {
	c.ledger = &ledger{sheets: map[sheetKey]*sheet{}, budget: archiveBudget}
}

// nextRecord returns one record that is due, or nil. It needs no warm-up: the
// record of a second that was heard only in part is just less full than another.
func (c *Core) nextRecord(now pace.Instant) *wire.Record {
	l := c.ledger
	l.sweep(now)
	if len(l.closing) == 0 || l.closing[0].due > now.Mono {
		return nil
	}
	sh := l.closing[0]
	record := &wire.Record{Version: wire.Version, Source: c.source, Zone: sh.key.zone, Shards: c.shards, Second: sh.key.second}
	for bytes := 0; len(sh.open) > 0 && bytes < splitBytes; sh.open = sh.open[1:] {
		p := sh.open[0]
		l.size -= p.size()
		folder, _ := c.known(nil, sh.key.zone, p.service)
		service := p.close(folder)
		l.size += p.size()
		record.Services = append(record.Services, service)
		bytes += proto.Size(service)
	}
	if len(sh.open) == 0 {
		sh.open, l.closing = nil, l.closing[1:]
	}
	return record
}

// closeSeconds makes every open second due, before a shutdown.
func (c *Core) closeSeconds() {
	for _, sh := range c.ledger.closing {
		sh.due = 0
	}
}

// reporting reports whether some client may still send counts.
func (c *Core) reporting(now pace.Instant) bool {
	for _, cl := range c.clients {
		if cl.reporting(now.Mono) {
			return true
		}
	}
	return false
}

// known returns what the totals know of a service, and of one client's part in it.
func (c *Core) known(from *client, zone, service string) (*wire.Folder, []part) {
	s := c.streams[streamKey{zone, service}]
	if s == nil {
		return nil, nil
	}
	if r := s.reports[from]; r != nil {
		return s.folder, r.parts
	}
	return s.folder, nil
}

// count adds a report that is no duplicate.
func (c *Core) count(now pace.Instant, from *client, r *wire.Report) {
	l := c.ledger
	if l == nil || r.Second == 0 || len(r.Services) == 0 {
		return
	}
	sh := l.sheet(now, sheetKey{r.Zone, r.Second})
	if sh == nil {
		l.refuse(r)
		return
	}
	if len(sh.open) == 0 {
		sh.due = now.Mono + closeAfter
		l.closing = append(l.closing, sh)
	}
	for _, part := range r.Services {
		p := sh.pages[part.Service]
		if p == nil {
			p = &page{service: part.Service}
			sh.pages[part.Service] = p
		} else {
			l.size -= p.size()
		}
		if !p.isOpen() {
			p.reopen()
			sh.open = append(sh.open, p)
		}
		folder, known := c.known(from, r.Zone, part.Service)
		for i, entry := range part.Buckets {
			var b *bucket
			if i < len(known) && known[i].bucket.key == entry.Key() {
				b = known[i].bucket
			}
			if !p.add(entry, b, folder) {
				l.refuseEntry(entry)
			}
		}
		l.size += p.size()
	}
}

// sheet returns nil if the second cannot take counts.
func (l *ledger) sheet(now pace.Instant, key sheetKey) *sheet {
	if l.size > l.budget || !inWindow(now, key.second) {
		return nil
	}
	sh := l.sheets[key]
	if sh == nil && key.second > l.horizon {
		sh = &sheet{key: key, pages: map[string]*page{}}
		l.sheets[key] = sh
		l.size += sheetBytes
	}
	return sh
}

func inWindow(now pace.Instant, second int64) bool {
	wall := now.Wall.Unix()
	return wall-maxSkew <= second && second <= wall+maxSkew
}

func (l *ledger) refuse(r *wire.Report) {
	if l == nil {
		return
	}
	for _, part := range r.Services {
		for _, entry := range part.Buckets {
			l.refuseEntry(entry)
		}
	}
}

// refuseEntry keeps an absurd count from wrapping the counter.
func (l *ledger) refuseEntry(entry *wire.BucketReport) {
	l.unarchived += int(min(entry.Offered, wire.MaxRate))
}

// sweep forgets closed seconds that have left the window and then, oldest
// first, as many as it takes to leave room for new ones.
func (l *ledger) sweep(now pace.Instant) {
	if now.Mono < l.nextSweep {
		return
	}
	l.nextSweep = now.Mono + pace.Interval
	oldestFirst := slices.SortedFunc(maps.Values(l.sheets), func(x, y *sheet) int {
		return cmp.Or(cmp.Compare(x.key.second, y.key.second), cmp.Compare(x.key.zone, y.key.zone))
	})
	for _, sh := range oldestFirst {
		wanted := inWindow(now, sh.key.second)
		if len(sh.open) > 0 || wanted && l.size <= l.budget/2 {
			continue
		}
		if wanted {
			// A clock that is ahead must not shut the present out.
			l.horizon = max(l.horizon, min(sh.key.second, now.Wall.Unix()-int64(closeAfter/time.Second)-1))
		}
		delete(l.sheets, sh.key)
		l.size -= sheetBytes
		for _, p := range sh.pages {
			l.size -= p.size()
		}
	}
}
