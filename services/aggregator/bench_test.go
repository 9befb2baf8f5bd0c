package aggregator

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/bus"
)

// BenchmarkReports takes a zone's reports from bytes to encoded totals and
// archive records. One op is a second of the zone: a report of 20 buckets and
// their groups from every client. Run it with -cpu 1, so that the collector shares the core.
func BenchmarkReports(b *testing.B) {
	for _, clients := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			core := NewCore("agg", wire.AllShards, pace.Instant{})
			core.keepArchive()
			records := 0
			random := rand.New(rand.NewPCG(1, 2))
			var now pace.Instant
			second := func(reports []*nats.Msg) {
				for _, msg := range reports {
					now.Mono += time.Second / time.Duration(clients)
					now.Wall = time.Unix(firstSecond, 0).Add(now.Mono)
					report, err := bus.Counts.Decode(msg)
					if err != nil {
						b.Fatal(err)
					}
					core.Receive(now, report)
					if core.Next() > now.Mono {
						continue
					}
					for _, totals := range core.Advance(now) {
						if _, err := proto.Marshal(totals); err != nil {
							b.Fatal(err)
						}
					}
				}
				for record := core.nextRecord(now); record != nil; record = core.nextRecord(now) {
					if _, err := proto.Marshal(record); err != nil {
						b.Fatal(err)
					}
					records++
				}
			}
			empty := apptest.LiveHeap()
			second(encodedReports(random, clients, 0))
			second(encodedReports(random, clients, 1))
			held := apptest.LiveHeap() - empty
			for n := 2; b.Loop(); n++ {
				b.StopTimer()
				reports := encodedReports(random, clients, n)
				b.StartTimer()
				second(reports)
			}
			if s := core.Stats(); s.Stale+s.Refused+s.Unarchived > 0 || s.RegularTotals == 0 || records == 0 {
				b.Fatalf("the work was skipped: %+v", s)
			}
			b.ReportMetric(float64(b.N*clients)/b.Elapsed().Seconds(), "reports/s")
			b.ReportMetric(held/1e6, "MB-held")
		})
	}
}

// encodedReports gives each service 50 clients, and each client 20 of its 50 buckets.
func encodedReports(random *rand.Rand, clients, second int) []*nats.Msg {
	report := &wire.Report{Version: wire.Version, Zone: "us/a", Second: firstSecond + int64(second)}
	var buckets [50]*wire.BucketReport
	for i := range buckets {
		buckets[i] = &wire.BucketReport{Caller: fmt.Sprint("calling-service-", i%10), Procedure: fmt.Sprint("/maps.v1.Routing/Method", i/10)}
	}
	messages := make([]*nats.Msg, clients)
	for i := range messages {
		report.Stamp = &wire.Stamp{Source: fmt.Sprintf("%016x", i), Seq: uint64(second + 1), UptimeMs: int64(second) * 1000}
		report.Services = []*wire.ServiceReport{{Service: fmt.Sprint("service-", i%(clients/50)), Buckets: buckets[i%31:][:20], Grouped: true}}
		// One rule limits the service, and another each caller.
		all, each := &wire.GroupCount{Rule: "capacity"}, map[string]*wire.GroupCount{}
		groups := []*wire.GroupCount{all}
		for _, b := range report.Services[0].Buckets {
			b.Offered = 80 + random.Uint64N(40)
			b.Rate, b.LastSecond = float32(b.Offered), float32(b.Offered)
			if each[b.Caller] == nil {
				each[b.Caller] = counted(b.Caller, 0, 0)
				groups = append(groups, each[b.Caller])
			}
			c := counted(b.Caller, b.Rate, b.Offered)
			all.Add(c)
			each[b.Caller].Add(c)
		}
		report.Services[0].Groups = groups
		data, _ := proto.Marshal(report)
		messages[i] = &nats.Msg{Subject: bus.CountsSubject("us/a", wire.Shard(report.Stamp.Source)), Data: data}
	}
	return messages
}
