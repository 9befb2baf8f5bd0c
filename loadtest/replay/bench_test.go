package replay_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/grl/grl/loadtest/replay"
)

// Not -trace, which go test takes for a file to overwrite with its own.
var tracePath = flag.String("traffic", "", "a trace for BenchmarkTrace")

// BenchmarkTrace replays a trace against a limit of 1,000 a second, both scaled.
func BenchmarkTrace(b *testing.B) {
	if *tracePath == "" {
		b.Skip("needs -traffic FILE")
	}
	for _, scale := range []float64{1, 1000} {
		b.Run(fmt.Sprint("scale=", scale), func(b *testing.B) {
			rules := parse(b, fmt.Sprintf("{name: all, limit: %.0f}", 1000*scale))
			var report *replay.Report
			for b.Loop() {
				report = run(b, replay.Trace{Path: *tracePath, Service: "maps", Scale: scale}, rules)
			}
			b.ReportMetric(float64(report.Seconds*int64(b.N))/b.Elapsed().Seconds(), "x-real-time")
			b.ReportMetric(100*float64(report.Dropped)/float64(report.Offered), "%dropped")
		})
	}
}

// BenchmarkBuckets replays a minute of 1,000 buckets in each of four zones, all
// under a limit that they pass.
func BenchmarkBuckets(b *testing.B) {
	var counts []replay.Count
	for i := range 4000 {
		counts = append(counts, replay.Count{Zone: zones[i%4], Service: "maps", Caller: fmt.Sprint("c", i/4), Procedure: "/", Offered: uint64(1 + i%50)})
	}
	traffic, rules := steady(0, 60, counts...), parse(b, "{name: all, limit: 50000}")
	for b.Loop() {
		run(b, traffic, rules)
	}
	b.ReportMetric(float64(60*len(counts)*b.N)/b.Elapsed().Seconds(), "bucket-seconds/s")
}
