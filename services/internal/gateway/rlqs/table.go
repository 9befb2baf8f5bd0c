package rlqs

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	rlqspb "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

const (
	// reportEvery is how often Envoy reports, whatever it is configured to do.
	reportEvery = 5 * time.Second
	// A report that follows the last this much sooner than it says is part of a backlog.
	backlogSlack = 2 * time.Second
	// firstRatios is how long a new stream waits before it lifts any limit. It
	// may come from another gateway, to one that has yet to hear the ratios.
	firstRatios = time.Second
	idleAfter   = time.Minute

	maxEntries = 30 // in a bucket id, as Envoy's own configuration allows
	maxIDBytes = 2048
	// Envoy repeats every id in one message, which the gateway takes up to 1 MiB.
	maxTableBytes = 768 << 10
	// A crowded table gives up this fraction of its buckets with each report.
	turnover = 4
)

// A table holds one Envoy's buckets. Reports and the time go in; counts go to
// the limiter, and actions come out. It has no goroutine, lock or clock.
type table struct {
	limiter Limiter
	names   *descriptor.Mapper
	random  *rand.Rand
	opened  time.Duration

	domain  string
	buckets map[string]*bucket
	bytes   int // of the keys

	crowded      bool
	nextTurnover time.Duration
}

type bucket struct {
	// id is nil if it is not UTF-8: Envoy sends such an id, but cannot read it.
	id              *rlqspb.BucketId
	request         enforcement.Request
	allowed, denied spread

	born, heard, active time.Duration
	// An abandoned bucket stays until its counts are out.
	abandoned bool

	grant         grant
	granted       bool
	changed, sent time.Duration
	draw          float64
	nextDraw      time.Duration
}

func (b *bucket) rate() float64 { return b.allowed.rate() + b.denied.rate() }
func (b *bucket) left() uint64  { return b.allowed.left() + b.denied.left() }

// A receipt says what became of a report.
type receipt struct {
	// turnedAway abandons the buckets that were too many or too long.
	turnedAway []*action
	// uncounted requests came too late, or too many at once, to pass for current.
	uncounted uint64
}

// enter takes a report into a table that may hold room buckets.
func (t *table) enter(now time.Duration, r report, room int) (receipt, error) {
	var out receipt
	t.domain = cmp.Or(t.domain, r.domain)
	switch {
	case t.domain == "":
		return out, errors.New("the first report has no domain")
	case r.domain != "" && r.domain != t.domain:
		return out, errors.New("a stream cannot change its domain")
	}
	for _, u := range r.usages {
		key := keyOf(u.id)
		b := t.buckets[key]
		if b == nil {
			name := enforcement.Request{Service: t.names.Service(t.domain, u.id)}
			name.Caller, name.Procedure = t.names.Names(u.id, descriptor.SecretsOf(t.limiter, name.Service))
			b = &bucket{id: idOf(u.id), request: name, born: now, active: now}
			if full := len(t.buckets) >= room || t.bytes >= maxTableBytes; full || len(key) > maxIDBytes {
				t.crowded = t.crowded || full
				t.turnAway(b, u, &out)
				continue
			}
			t.buckets[key], t.bytes = b, t.bytes+len(key)
		} else if u.elapsed-(now-b.heard) > backlogSlack {
			out.uncounted += b.left()
			b.allowed, b.denied = spread{}, spread{}
		}
		if b.abandoned {
			b.abandoned, b.granted, b.born, b.active = false, false, now, now
		}
		// A new bucket's reports cover less, but the next is still this far off.
		period := min(max(u.elapsed, reportEvery), idleAfter)
		b.allowed.add(u.allowed, now, period, t.random.Float64())
		b.denied.add(u.denied, now, period, t.random.Float64())
		b.heard = now
		if u.allowed+u.denied > 0 {
			b.active = now
		}
	}
	return out, nil
}

// turnAway has nowhere to spread a usage, so it counts one second's worth.
func (t *table) turnAway(b *bucket, u usage, out *receipt) {
	seconds := uint64(max(1, u.elapsed/time.Second))
	allowed, denied := u.allowed/seconds, u.denied/seconds
	t.record(b, uint32(allowed), true)
	t.record(b, uint32(denied), false)
	out.uncounted += u.allowed - allowed + u.denied - denied
	if b.id != nil {
		out.turnedAway = append(out.turnedAway, abandon(b.id))
	}
}

// feed gives the limiter what has fallen due, and reports whether more is to come.
func (t *table) feed(now time.Duration) (more bool) {
	for _, b := range t.buckets {
		t.record(b, b.allowed.take(now), true)
		t.record(b, b.denied.take(now), false)
		more = more || b.left() > 0
	}
	return more
}

func (t *table) record(b *bucket, n uint32, allowed bool) {
	if n > 0 {
		r := b.request
		r.Cost = n
		t.limiter.Record(r, allowed)
	}
}

// review returns what Envoy should be told now.
func (t *table) review(now time.Duration, room int) (actions []*action) {
	giveUp := func(b *bucket) {
		b.abandoned = true
		if b.id != nil {
			actions = append(actions, abandon(b.id))
		}
	}
	if (t.crowded || len(t.buckets) > room) && now >= t.nextTurnover {
		for _, b := range t.lightest() {
			giveUp(b)
			t.crowded, t.nextTurnover = false, now+reportEvery
		}
	}
	for key, b := range t.buckets {
		switch {
		case b.abandoned:
			if b.left() == 0 {
				delete(t.buckets, key)
				t.bytes -= len(key)
			}
		case now-b.active > idleAfter:
			giveUp(b)
		case b.id != nil && t.regrant(now, b):
			actions = append(actions, assign(b.id, b.grant))
		}
	}
	return actions
}

// lightest returns the buckets to give up so that new names find room. Each has
// had a report in which to show its rate, so junk cannot keep a heavy name out.
func (t *table) lightest() []*bucket {
	var measured []*bucket
	for _, b := range t.buckets {
		if !b.abandoned && b.heard > b.born {
			measured = append(measured, b)
		}
	}
	// While most are new, the few that are measured may all be heavy.
	if len(measured) < len(t.buckets)/2 {
		return nil
	}
	slices.SortFunc(measured, func(a, b *bucket) int { return cmp.Compare(a.rate(), b.rate()) })
	return measured[:len(measured)/turnover]
}

// regrant follows the bucket's ratio, and reports whether to send its grant.
func (t *table) regrant(now time.Duration, b *bucket) bool {
	if now >= b.nextDraw {
		b.draw, b.nextDraw = t.random.Float64(), now+renewEvery
	}
	switch g := grantFor(b.rate(), t.limiter.DropRatio(b.request), b.draw); {
	case !b.granted && g == allowAll && now-t.opened < firstRatios:
		return false
	case !b.granted || g.outdates(b.grant, now-b.changed):
		b.grant, b.granted, b.changed = g, true, now
	case now-b.sent < b.grant.renewAfter():
		return false
	}
	b.sent = now
	return true
}

func keyOf(id []schema.Entry) string {
	var key []byte
	for _, e := range id {
		for _, text := range []string{e.Key, e.Value} {
			key = append(append(strconv.AppendInt(key, int64(len(text)), 10), ':'), text...)
		}
	}
	return string(key)
}

func idOf(entries []schema.Entry) *rlqspb.BucketId {
	id := &rlqspb.BucketId{Bucket: make(map[string]string, len(entries))}
	for _, e := range entries {
		if !utf8.ValidString(e.Key) || !utf8.ValidString(e.Value) {
			return nil
		}
		id.Bucket[e.Key] = e.Value
	}
	return id
}
