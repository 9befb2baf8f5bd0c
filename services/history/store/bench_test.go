package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

var fleetZones = []string{"us/a", "us/b", "eu/a", "eu/b"}

// A fleet makes records in which every bucket is busy in every zone and second.
// Rates spread from 1 to 10,000 a second, with Poisson-like noise and a daily
// swing, and one bucket in 20 has drops. Each caller uses five procedures.
type fleet struct {
	services, buckets, zones int
	names                    []string
	rnd                      *rand.Rand
}

func newFleet(services, buckets, zones int) *fleet {
	f := &fleet{services: services, buckets: buckets, zones: zones, rnd: rand.New(rand.NewPCG(1, 1))}
	for i := range buckets {
		f.names = append(f.names, fmt.Sprint("calling-service-", i/5), fmt.Sprint("/maps.v1.Maps/Procedure", i%10))
	}
	return f
}

func (f *fleet) second(when int64) (records []*wire.Record) {
	swing := 1 + 0.5*math.Sin(2*math.Pi*float64(when%day)/day)
	for _, zone := range fleetZones[:f.zones] {
		r := &wire.Record{Zone: zone, Shards: wire.AllShards, Second: when}
		for s := range f.services {
			service := &wire.ServiceRecord{Service: fmt.Sprint("service-", s)}
			for i := range f.buckets {
				rate := swing * math.Pow(10, 4*float64(i)/float64(f.buckets-1))
				b := bucket(f.names[2*i], f.names[2*i+1], uint64(max(1, rate+math.Sqrt(rate)*f.rnd.NormFloat64())))
				if i%20 == 10 {
					b.Dropped = b.Offered / 10
				}
				service.Buckets = append(service.Buckets, b)
			}
			r.Services = append(r.Services, service)
		}
		records = append(records, r)
	}
	return records
}

// BenchmarkIngest takes in twenty minutes of 10,000 buckets from two replicas, and
// brings them through every stage. A bucket-second counts once, however often it comes.
func BenchmarkIngest(b *testing.B) {
	for _, c := range []struct{ services, buckets, zones, secondsABatch int }{
		{100, 100, 1, 1}, {100, 100, 1, 10}, {100, 25, 4, 10}, {1000, 10, 1, 1}, {1000, 10, 1, 10},
	} {
		b.Run(fmt.Sprintf("services=%d/zones=%d/batch=%ds", c.services, c.zones, c.secondsABatch), func(b *testing.B) {
			const seconds = 2 * slotWidth
			for b.Loop() {
				b.StopTimer()
				r, f := newRig(b, Config{}), newFleet(c.services, c.buckets, c.zones)
				var batch []*wire.Record
				for i := 1; i <= seconds; i++ {
					r.now = t0 + int64(i)
					records := f.second(r.now - 1)
					batch = append(append(batch, records...), records...)
					if i%c.secondsABatch != 0 {
						continue
					}
					b.StartTimer()
					r.ingest(batch...)
					batch = nil
					if i%(30*c.secondsABatch) == 0 {
						r.maintain()
					}
					b.StopTimer()
				}
				b.StartTimer()
				r.now += 3 * day
				for _, later := range []int64{8 * hour, 3*day - hour} {
					for _, zone := range fleetZones[:c.zones] {
						r.pass(zone, t0+later)
					}
					r.maintain()
				}
				equal(b, "days", r.count(`rollups WHERE width = 86400`), c.services+1)
			}
			b.ReportMetric(float64(b.N)*seconds*10_000/b.Elapsed().Seconds(), "bucket-seconds/s")
		})
	}
}

// month returns a store with 28 days of one service, at the time of day when
// the most is kept finely. Over three days are ingested by the second; the
// first is by then rolled up, and is copied to each day before it.
func month(b *testing.B, buckets, zones int) *rig {
	const first = t0 + 24*day
	r, f := newRig(b, Config{}), newFleet(1, buckets, zones)
	for r.now = first; r.now < first+3*day+5*hour+50*minute; {
		var batch []*wire.Record
		for range slotWidth {
			batch = append(batch, f.second(r.now)...)
			r.now++
		}
		r.ingest(batch...)
		r.maintain()
	}
	r.must(r.write(b.Context(), func(t *tx) error {
		days, err := t.rollups("service-0", span{first, first + day}, true)
		r.must(err)
		model, blobs := days[0], map[usage.Series][]byte{}
		equal(b, "width", model.width, day)
		r.must(t.eachSeries(model, func(s usage.Series, blob []byte) error { blobs[s] = blob; return nil }))
		for model.start = t0 - day; model.start < first; model.start += day {
			for l := range model.heard {
				model.heard[l] = spans{{model.start, model.start + day}}
			}
			r.must(t.insertRollup(model, blobs, nil))
		}
		return nil
	}))
	// The present: a slot that is nearly full, with half a minute still loose.
	for i := range slotWidth - 1 {
		records := f.second(r.now)
		r.ingest(slices.Concat(records, records)...)
		if r.now++; i%30 == 29 {
			r.maintain()
		}
	}
	return r
}

// BenchmarkMonth measures one service of 100 buckets, counted zone by zone.
// Services share nothing, so 10,000 buckets take 100 times as much.
func BenchmarkMonth(b *testing.B) {
	for _, zones := range []int{1, 4} {
		b.Run(fmt.Sprint("zones=", zones), func(b *testing.B) {
			r := month(b, 100/zones, zones)
			all, err := r.List(b.Context(), "service-0", time.Time{}, time.Time{})
			r.must(err)
			stored := len(all)
			pairs := slices.DeleteFunc(all, func(s usage.Series) bool { return s.Caller == "" || s.Procedure == "" || s.Place != "" })
			read := func(b *testing.B, series []usage.Series) {
				q := usage.Query{Series: series, From: at(r.now - 28*day), To: at(r.now), Step: 5 * time.Minute}
				for b.Loop() {
					answer, err := r.Read(b.Context(), q)
					r.must(err)
					equal(b, "points", int64(len(answer[0])), q.Steps())
				}
			}
			b.Run("one-bucket", func(b *testing.B) {
				read(b, pairs[len(pairs)-1:])
				b.ReportMetric(float64(r.size()-newRig(b, Config{}).size())*100/1e9, "GB/10k-buckets")
				b.ReportMetric(float64(stored), "series")
			})
			b.Run("every-pair", func(b *testing.B) {
				read(b, pairs)
				b.ReportMetric(b.Elapsed().Seconds()/float64(b.N*len(pairs))*10_000, "s/10k-series")
			})
		})
	}
}
