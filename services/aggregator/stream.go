package aggregator

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// Past crowdedAt buckets, a new name needs heavyRate or more to be kept whole.
	// Past foldAt none is, and past fullAt only wire.Rest takes more.
	crowdedAt = 8 * wire.MaxBuckets
	heavyRate = 3
	foldAt    = 2 * crowdedAt
	fullAt    = 3 * crowdedAt
)

// A stream is one service in one zone.
type stream struct {
	key     streamKey
	entry   pace.Entry[*stream]
	folder  *wire.Folder // nil until a ratio message has been seen
	unruled bool
	learnt  time.Duration // about when the last one was
	// zoneClients counts those of every shard, if this aggregator has only some.
	zoneClients int

	reports map[*client]*report
	byKey   map[wire.Key]*bucket
	buckets []*bucket
	groups  groupTable
	touched []*bucket // scratch for update

	moved, prompted, firstPrompt, asked   bool
	nextRegular, sent, promptAt, answerAt time.Duration
	early, prompts                        pace.Pacer
}

type bucket struct {
	key wire.Key
	sums
	movement
	holders           int
	cell              int // where the archive last counted it
	arriving, arrived wire.Counts
	// The rules that made the drops among those.
	arrivingDrops, arrivedDrops wire.Drops
}

// sums are a bucket's figures in thousandths. Whole numbers let a client's old
// part be taken out exactly, however long the process has run.
type sums struct{ rate, lastSecond, ungrouped int64 }

func (s *sums) add(d sums, sign int64) {
	*s = sums{s.rate + sign*d.rate, s.lastSecond + sign*d.lastSecond, s.ungrouped + sign*d.ungrouped}
}

func whole(thousandths int64) float64 { return max(0, float64(thousandths)/1e3) }

// A report is what one client last said of a stream.
type report struct {
	seq    uint64
	heard  time.Duration
	among  int // how many clients the zone had then
	parts  []part
	groups groupReport
}

type part struct {
	bucket *bucket
	sums
}

func newStream(key streamKey) *stream {
	s := &stream{key: key, reports: map[*client]*report{}, byKey: map[wire.Key]*bucket{}}
	s.entry.Item = s
	return s
}

// update takes one service of a report.
func (s *stream) update(now time.Duration, from *client, m *wire.Report, r *wire.ServiceReport) {
	groups := s.groups.spend(r.Groups)
	last := s.reports[from]
	switch {
	case !m.Final && (from.left != 0 || last != nil && m.Stamp.Seq < last.seq):
		return
	case last == nil:
		last = new(report)
		s.reports[from] = last
		s.firstPrompt = s.firstPrompt || r.WantsRatios && !m.Final
	}
	last.seq, last.heard, last.among = m.Stamp.Seq, now, max(len(s.reports), s.zoneClients)

	next := groupReport{heard: now, expires: now + pace.Hold, regular: m.Second != 0, counts: r.Groups, groups: groups}
	if m.Final {
		next.expires, next.regular, next.final = now+pace.Interval, false, true
	}
	s.note(s.groups.replace(&last.groups, next))
	if m.Final {
		s.withdraw(from)
		return
	}
	s.prompted = s.prompted || r.WantsRatios
	if r.Asked && !s.asked {
		// By then every client has had a look in which to answer.
		s.asked, s.answerAt = true, now+pace.Look+earlyGap
	}
	s.replaceParts(last, r, !next.regular)
}

func (s *stream) replaceParts(last *report, r *wire.ServiceReport, early bool) {
	old := last.parts
	for _, p := range old {
		s.count(p, -1)
	}
	last.parts = slices.Grow(old[:0], len(r.GetBuckets()))
	for i, entry := range r.GetBuckets() {
		p := part{sums: sums{rate: int64(float64(entry.Rate) * 1e3), lastSecond: int64(float64(entry.LastSecond) * 1e3)}}
		if !r.Grouped {
			p.ungrouped = p.rate
		}
		if i < len(old) && old[i].bucket.key == entry.Key() {
			p.bucket = old[i].bucket // clients keep their order, which spares a lookup
		} else {
			p.bucket = s.bucket(entry)
		}
		s.count(p, +1)
		p.bucket.arriving = p.bucket.arriving.Plus(entry.Counts())
		if len(p.bucket.arrivingDrops) < wire.MaxRulesInBucket {
			p.bucket.arrivingDrops = p.bucket.arrivingDrops.AddMessages(entry.Rules)
		}
		last.parts = append(last.parts, p)
	}
	for _, b := range s.touched {
		s.note(b.settle(early))
	}
	clear(s.touched)
	s.touched = s.touched[:0]
}

// count adds a part to its bucket, or takes it out. Only what is in no group can
// move the bucket, since the rest moves its groups.
func (s *stream) count(p part, sign int64) {
	b := p.bucket
	b.add(p.sums, sign)
	b.holders += int(sign)
	if p.ungrouped != 0 {
		b.step += float64(sign) * whole(p.ungrouped)
		s.touched = append(s.touched, b)
	}
}

func (s *stream) note(moved bool) { s.moved = s.moved || moved && !s.unruled }

// withdraw forgets a client's buckets. Its groups expire by themselves.
func (s *stream) withdraw(from *client) {
	s.replaceParts(s.reports[from], nil, false)
	delete(s.reports, from)
}

func (s *stream) bucket(entry *wire.BucketReport) *bucket {
	key := entry.Key()
	if b := s.byKey[key]; b != nil {
		return b
	}
	key = admit(s.byKey, key, float64(entry.Rate), s.folder)
	b := s.byKey[key]
	if b == nil {
		b = &bucket{key: key}
		s.byKey[key] = b
		s.buckets = append(s.buckets, b)
	}
	return b
}

// admit returns the key to count a new name under, so that the table stays bounded.
func admit[V any](table map[wire.Key]V, key wire.Key, rate float64, folder *wire.Folder) wire.Key {
	if n := len(table); n >= foldAt || n >= crowdedAt && rate < entryRate(n) {
		key = folder.Levels(key)[wire.Levels-1]
		if _, known := table[key]; n >= fullAt && !known {
			key = wire.Rest
		}
	}
	return key
}

// entryRate is what a name must send to join a crowded table of n buckets. It
// doubles as the table fills, so no flood of lighter names shuts a heavy one out.
func entryRate(n int) float64 { return math.Ldexp(heavyRate, 2*(n-crowdedAt)/wire.MaxBuckets) }

// due returns when totals should next go out.
func (s *stream) due() time.Duration {
	at := s.nextRegular
	if s.moved {
		at = min(at, max(s.sent+earlyGap, s.early.Ready(earlyCredit)))
	}
	if s.asked {
		at = min(at, s.answerAt)
	}
	if s.firstPrompt {
		at = min(at, s.prompts.Ready(promptGap))
	} else if s.prompted {
		at = min(at, s.promptAt)
	}
	return at
}

// closeInterval forgets silent clients and the buckets that nobody reports.
func (s *stream) closeInterval(now time.Duration, silent func(*client, *report)) {
	s.nextRegular = pace.NextBeat(now, s.key.zone+s.key.service)
	for from, r := range s.reports {
		if now-r.heard > pace.Hold {
			s.withdraw(from)
			silent(from, r)
		}
	}
	s.buckets = slices.DeleteFunc(s.buckets, func(b *bucket) bool {
		b.arrived, b.arriving = b.arriving, wire.Counts{}
		b.arrivedDrops, b.arrivingDrops = b.arrivingDrops, b.arrivedDrops[:0]
		if b.holders == 0 {
			delete(s.byKey, b.key)
		}
		return b.holders == 0
	})
}
