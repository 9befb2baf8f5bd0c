package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
)

// BenchmarkTick times the work beside the request path, with every bucket busy.
func BenchmarkTick(b *testing.B) {
	for _, buckets := range []int{10, 1000, 10_000} {
		b.Run(strconv.Itoa(buckets), func(b *testing.B) {
			now := pace.Instant{Wall: time.Unix(1_700_000_000, 0)}
			m := New(Config{ID: "client", Zone: "us/a", Clock: func() time.Duration { return now.Mono }}, now)
			names := make([]string, buckets)
			for i := range names {
				names[i] = strconv.Itoa(i)
			}
			for b.Loop() {
				b.StopTimer()
				for i, name := range names {
					m.Decide(names[i/1000], name, "/geocode", 1)
				}
				now = pace.Instant{Mono: now.Mono + pace.Look, Wall: now.Wall.Add(pace.Look)}
				b.StartTimer()
				m.Tick(now)
			}
			b.ReportMetric(100*float64(b.Elapsed())/float64(now.Mono), "%core")
		})
	}
}
