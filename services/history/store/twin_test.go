package store

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

var testZones = []string{"us/a", "us/b", "eu/a"}

// A twin is the store done naively: the records that count, by second.
type twin map[int64][]*wire.Record

func newTwin(records []*wire.Record) twin {
	offered := func(r *wire.Record) (sum uint64) {
		for _, b := range r.Services[0].Buckets {
			sum += b.Offered
		}
		return sum
	}
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b *wire.Record) int {
		return cmp.Or(cmp.Compare(offered(b), offered(a)), cmp.Compare(a.Shards, b.Shards))
	})
	w := twin{}
	for _, r := range records {
		if !slices.ContainsFunc(w[r.Second], func(taken *wire.Record) bool { return taken.Zone == r.Zone && taken.Shards&r.Shards != 0 }) {
			w[r.Second] = append(w[r.Second], r)
		}
	}
	return w
}

func inPlace(s usage.Series, zone string) bool { return strings.HasPrefix(zone, string(s.Place)) }

func named(s usage.Series, caller, procedure string) bool {
	return cmp.Or(s.Caller, caller) == caller && cmp.Or(s.Procedure, procedure) == procedure
}

func (w twin) points(s usage.Series, within span, step int64) (points []usage.Point) {
	for _, second := range slices.Sorted(maps.Keys(w)) {
		var sum wire.Counts
		heard := false
		for _, r := range w[second] {
			heard = heard || inPlace(s, r.Zone)
			for _, b := range r.Services[0].Buckets {
				if inPlace(s, r.Zone) && named(s, b.Caller, b.Procedure) {
					sum = sum.Plus(b.Counts())
				}
			}
		}
		start := second / step * step
		if !heard || start+step <= within.from || start >= within.to {
			continue
		}
		if len(points) == 0 || points[len(points)-1].Time != start {
			points = append(points, usage.Point{Time: start, PeakTime: start})
		}
		p := &points[len(points)-1]
		p.Seconds++
		addCounts(p, sum)
		if float64(sum.Offered) > p.Peak {
			p.Peak, p.PeakTime = float64(sum.Offered), second
		}
	}
	return points
}

func everySeries() (all []usage.Series) {
	for _, caller := range []string{"", "c0", "c1", "never"} {
		for _, procedure := range []string{"", "p0", "p1"} {
			for _, place := range []schema.Place{"", "us", "eu", "us/a", "us/b", "eu/a", "ap"} {
				all = append(all, usage.Series{Service: "maps", Caller: caller, Procedure: procedure, Place: place})
			}
		}
	}
	return all
}

// randomRecords returns 25 minutes of replicas, shards and duplicates, shuffled.
func randomRecords(rnd *rand.Rand, from int64) (records []*wire.Record) {
	for range 60 {
		when := from + rnd.Int64N(25*minute)
		// Different records are never equally full, which would leave a choice.
		for _, base := range rnd.Perm(8)[:1+rnd.IntN(7)] {
			r := second(testZones[rnd.IntN(3)], when, "maps")
			r.Shards = []uint64{wire.AllShards, wire.AllShards, 0b0011, 0b1100, 0b0110}[rnd.IntN(5)]
			for i, k := range rnd.Perm(4)[:rnd.IntN(5)] {
				b := bucket(fmt.Sprint("c", k/2), fmt.Sprint("p", k%2), 1000*rnd.Uint64N(20))
				if i == 0 {
					b.Offered += uint64(1 + base + 8*(len(records)%100))
				}
				b.Dropped = rnd.Uint64N(b.Offered/2+1) * rnd.Uint64N(2)
				b.ShadowDropped = rnd.Uint64N(b.Offered/2+1) * rnd.Uint64N(2)
				r.Services[0].Buckets = append(r.Services[0].Buckets, b)
			}
			records = append(records, r)
		}
	}
	records = append(records, records[:len(records)/4]...)
	rnd.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	return records
}

func (r *rig) compare(w twin, within span, step int64) {
	r.tb.Helper()
	q := usage.Query{Series: everySeries(), From: at(within.from), To: at(within.to), Step: time.Duration(step) * time.Second}
	answer, err := r.Read(r.tb.Context(), q)
	r.must(err)
	var busy []usage.Series
	for i, s := range q.Series {
		equal(r.tb, fmt.Sprintf("%+v at a step of %d s", s, step), answer[i], w.points(s, within, step))
		if slices.ContainsFunc(answer[i], func(p usage.Point) bool { return p.Offered > 0 }) {
			busy = append(busy, s)
		}
	}
	listed, err := r.List(r.tb.Context(), "maps", q.From, q.To)
	r.must(err)
	equal(r.tb, "listed", listed, slices.SortedFunc(slices.Values(busy), compareSeries))
}

// compareExport checks that each row is right, and that together they hold everything.
func (r *rig) compareExport(w twin) {
	r.tb.Helper()
	rows := r.export("maps")
	var offered uint64
	for i, row := range rows {
		s := usage.Series{Caller: row.Caller, Procedure: row.Procedure, Place: schema.Place(row.Zone)}
		part := twin{}
		for second := row.Time; second < row.Time+row.Interval; second++ {
			if w[second] != nil {
				part[second] = w[second]
			}
		}
		p := part.points(s, always, row.Interval)[0]
		equal(r.tb, fmt.Sprintf("%+v", row), []uint64{row.Offered, row.Dropped, row.ShadowDropped, uint64(row.Peak)},
			[]uint64{p.Offered, p.Dropped, p.ShadowDropped, uint64(p.Peak)})
		equal(r.tb, "in order", i == 0 || compareRows(rows[i-1], row) < 0, true)
		offered += row.Offered
	}
	equal(r.tb, "exported", offered, w.points(usage.Series{}, always, math.MaxInt32)[0].Offered)
}

func TestLiveDataAgreesWithItsTwin(t *testing.T) {
	for seed := range uint64(2) {
		rnd := rand.New(rand.NewPCG(seed, 1))
		r := newRig(t, Config{Detail: time.Hour})
		var all []*wire.Record
		var from int64
		for _, from = range []int64{t0 + 23*hour + 50*minute, t0 + 30*hour, t0 + 60*hour + 45*minute, t0 + 75*hour} {
			if seed == 0 { // as if live; otherwise a rebuild
				r.now = from + 25*minute
			}
			records := randomRecords(rnd, from)
			for batch := range slices.Chunk(records, 40) {
				r.ingest(batch...)
				if rnd.IntN(2) == 0 {
					r.maintain()
				}
			}
			all = append(all, records...)
			w := newTwin(all)
			r.compare(w, span{t0, t0 + 4*day}, 5*minute)
			r.compare(w, span{from + 7, from + 25*minute}, []int64{1, 45, minute, 7 * minute}[rnd.IntN(4)])
			r.restart()
		}
		r.maintain()
		w := newTwin(all)
		widths := map[int64]bool{}
		for _, row := range r.export("maps") {
			widths[row.Interval] = true
		}
		equal(t, "resolutions reached", widths, map[int64]bool{1: true, minute: true, 5 * minute: true})

		// Reading everything again changes nothing, before maintenance or after.
		r.ingest(all...)
		for range 2 {
			r.compare(w, span{t0, t0 + 4*day}, 30*minute)
			r.compare(w, span{t0 + 2*day, t0 + 4*day}, minute)
			r.compareExport(w)
			r.maintain()
		}
	}
}

func TestImportsAgreeWithTheirTwin(t *testing.T) {
	rnd := rand.New(rand.NewPCG(2, 1))
	r := newRig(t, Config{})
	live := int64(t0 + 1000)
	r.ingest(second("ap/a", live, "maps"))
	var traces []Trace
	for i := range 12 {
		// Rates are multiples of a quarter, so that their sums are exact.
		interval := []int64{1, 4, 60, 420}[rnd.IntN(4)]
		trace := Trace{Bucket: schema.Bucket{Service: "maps", Caller: fmt.Sprint("c", i%2), Procedure: fmt.Sprint("p", i/2%2)},
			Zone: schema.Zone(testZones[i/4]), Interval: time.Duration(interval) * time.Second}
		for start := t0 + rnd.Int64N(600); start < t0+2000; start += interval * (1 + rnd.Int64N(2)) {
			trace.Samples = append(trace.Samples, Sample{Time: at(start), Offered: rnd.Uint64N(40) * uint64(max(1, interval/4))})
		}
		traces = append(traces, trace)
	}
	r.imports(traces[:5]...)
	r.imports(traces[3:]...)

	for _, s := range everySeries() {
		if s.Place == "ap" {
			continue
		}
		rates := map[int64]float64{}
		var offered uint64
		for _, trace := range traces {
			for _, sample := range trace.Samples {
				in := span{sample.Time.Unix(), sample.Time.Add(trace.Interval).Unix()}
				if inPlace(s, string(trace.Zone)) && named(s, trace.Bucket.Caller, trace.Bucket.Procedure) && !in.has(live) {
					offered += sample.Offered
					for second := in.from; second < in.to; second++ {
						rates[second] += float64(sample.Offered) / trace.Interval.Seconds()
					}
				}
			}
		}
		if s.Place == "" {
			rates[live] = 0
		}
		seconds := 0
		for _, p := range r.points(s, t0, t0+hour, 5*minute) {
			want := usage.Point{Time: p.Time, PeakTime: p.Time, Offered: p.Offered, PeakIsMean: p.PeakIsMean}
			var sum float64
			for second := p.Time; second < p.Time+5*minute; second++ {
				if rate, ok := rates[second]; ok {
					want.Seconds++
					sum += rate
					if rate > want.Peak {
						want.Peak, want.PeakTime = rate, second
					}
				}
			}
			equal(t, fmt.Sprintf("%+v", s), p, want)
			equal(t, "offered within rounding", math.Abs(sum-float64(p.Offered)) < float64(len(traces)), true)
			offered -= p.Offered
			seconds += int(p.Seconds)
		}
		equal(t, "requests left over", offered, 0)
		equal(t, "seconds", seconds, len(rates))
	}
}
