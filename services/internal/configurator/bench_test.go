package configurator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/history/store"
)

// BenchmarkPlan plans 10,000 rules from 28 days of imported five-minute rows,
// read from the history store over NATS. Filling the store is not timed.
func BenchmarkPlan(b *testing.B) {
	const services, pairs, interval = 50, 200, 5 * time.Minute
	r := newRig(b, "service: '*'\nkind: forecast")
	rnd := rand.New(rand.NewPCG(1, 1))
	for s := range services {
		traces := make([]store.Trace, pairs)
		for i := range traces {
			bucket := schema.Bucket{Service: fmt.Sprint("service-", s), Caller: fmt.Sprint("caller-", i/5), Procedure: fmt.Sprint("/maps.v1.Maps/Procedure", i%10)}
			traces[i] = store.Trace{Bucket: bucket, Zone: "us/a", Interval: interval}
			mean := math.Pow(10, 4*float64(i)/pairs) * interval.Seconds()
			for ago := 28 * day; ago > 0; ago -= interval {
				swing := 1 + 0.5*math.Sin(2*math.Pi*float64(ago)/float64(day))
				traces[i].Samples = append(traces[i].Samples, store.Sample{Time: r.now().Add(-ago), Offered: uint64(mean * swing * (0.9 + 0.2*rnd.Float64()))})
			}
		}
		_, err := r.past.Import(b.Context(), traces...)
		r.must(err)
	}
	measure := func(name string, cycle *cycle, changes int) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				plan, err := r.plan(b.Context(), cycle)
				if err != nil || plan.HistoryError != "" || plan.Changes() != changes {
					b.Fatalf("got %v, %q and %d changes", err, plan.HistoryError, plan.Changes())
				}
			}
		})
	}
	measure("forecast", new(cycle), services*pairs)
	r.policy("service: '*'")
	measure("history", new(cycle), services*pairs)

	_, err := r.Sync(b.Context())
	r.must(err)
	r.wait(30 * time.Minute)
	measure("check", nil, 0)
}
