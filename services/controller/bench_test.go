package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/apptest"
)

// A warmFleet is a warm Core that serves 12 zones in 3 regions. Every service has
// callers × 5 buckets in each zone, and the same five rules.
type warmFleet struct {
	core     *Core
	now      pace.Instant
	random   *rand.Rand
	services []string
	rules    []schema.Rule // in order
	// What each zone was last told. The first service stands for all.
	allowances map[string][]wire.Allowance
	totals     []*wire.Totals // one for each zone, reused for every service
	held       float64        // bytes
}

// Each bucket sends calm or surging. Calm is within every limit, and surging
// makes every rule drop.
const (
	calm    = 100
	surging = 1500
)

func newWarmFleet(b *testing.B, services, callers int, rate float32) *warmFleet {
	f := &warmFleet{random: rand.New(rand.NewPCG(1, 2))}
	rules := parse(b,
		"name: one-bucket, callers: [caller-0], procedures: [/maps.v1.Routing/Method0], limit: 2000",
		"name: one-caller, callers: [caller-1], scope: regional, limit: 4000",
		"name: each-caller, per: caller, limit: 30000",
		fmt.Sprint("name: trial, procedures: [/maps.v1.Routing/Method1], scope: zonal, mode: shadow, limit: ", 150*callers),
		fmt.Sprint("name: capacity, shed: fair, priority: [{callers: [caller-2]}], limit: ", 9000*callers))
	f.rules, f.allowances = slices.SortedFunc(slices.Values(rules), match.Compare), map[string][]wire.Allowance{}
	var sets []schema.RuleSet
	for i := range services {
		f.services = append(f.services, fmt.Sprint("service-", i))
		sets = append(sets, schema.RuleSet{Service: f.services[i], Rules: rules})
	}
	for zone := range 12 {
		t := &wire.Totals{Zone: fmt.Sprintf("region%d/zone%d", zone/4, zone%4), Shards: wire.AllShards, Clients: 20}
		t.Stamp = &wire.Stamp{Source: t.Zone}
		for i := range callers * 5 {
			t.Buckets = append(t.Buckets, &wire.BucketTotal{Caller: fmt.Sprint("caller-", i/5), Procedure: fmt.Sprint("/maps.v1.Routing/Method", i%5)})
		}
		f.totals = append(f.totals, t)
	}
	empty := apptest.LiveHeap()
	f.core = NewCore("ctl", "", f.now)
	f.core.SetRules(f.now, sets)
	for range 12 {
		f.second(rate)
		f.hear(f.core.Advance(f.now))
	}
	f.held = apptest.LiveHeap() - empty
	return f
}

// second moves the clock on, and delivers every zone's totals of every service.
func (f *warmFleet) second(rate float32) {
	f.now.Mono += pace.Interval
	for _, t := range f.totals {
		f.vary(t, rate)
		for _, service := range f.services {
			f.deliver(t, service, false)
		}
	}
}

func (f *warmFleet) vary(t *wire.Totals, rate float32) {
	for _, b := range t.Buckets {
		b.Rate = rate * (0.9 + 0.2*f.random.Float32())
		b.LastSecond = b.Rate
	}
	t.Groups = countGroups(f.rules, f.allowances[t.Zone], t, pace.Interval)
}

func (f *warmFleet) hear(messages []*wire.Broadcast) {
	for _, m := range messages {
		if m.Service == f.services[0] {
			f.allowances[string(m.Zone)] = m.Control.Allowances
		}
	}
}

func (f *warmFleet) deliver(t *wire.Totals, service string, early bool) {
	t.Stamp.Seq++
	// The core keeps what it is given, so each service needs its own header.
	f.core.Receive(f.now, &wire.Totals{
		Zone: t.Zone, Service: service, Shards: t.Shards, Clients: t.Clients, Early: early, Buckets: t.Buckets, Groups: t.Groups,
		Stamp: &wire.Stamp{Source: t.Stamp.Source, Seq: t.Stamp.Seq, UptimeMs: f.now.Mono.Milliseconds()},
	})
}

// BenchmarkPass times one pass over every service, from totals that have been
// received to ratio messages that are ready to encode. Receiving and encoding
// are reported beside it.
func BenchmarkPass(b *testing.B) {
	for _, size := range []struct{ services, callers int }{{110, 10}, {1100, 10}, {110, 100}} {
		for _, traffic := range []struct {
			name string
			rate float32
		}{{"calm", calm}, {"dropping", surging}} {
			b.Run(fmt.Sprintf("services=%d/buckets=%d/%s", size.services, size.callers*5, traffic.name), func(b *testing.B) {
				f := newWarmFleet(b, size.services, size.callers, traffic.rate)
				var receiving time.Duration
				var messages []*wire.Broadcast
				for b.Loop() {
					b.StopTimer()
					f.hear(messages)
					start := time.Now()
					f.second(traffic.rate)
					receiving += time.Since(start)
					b.StartTimer()
					messages = f.core.Advance(f.now)
				}
				if traffic.rate == surging && (len(messages) != 12*size.services || len(messages[0].Ratios.Ratios) < size.callers*5) {
					b.Fatalf("only %d messages, or too few entries", len(messages))
				}
				start := time.Now()
				for _, m := range messages {
					if _, err := wire.EncodeBroadcast(m); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(time.Since(start).Seconds()*1000, "encode-ms")
				b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "pass-ms")
				b.ReportMetric(receiving.Seconds()*1000/float64(b.N), "receive-ms")
				b.ReportMetric(f.held/1e6, "MB-held")
			})
		}
	}
}

// BenchmarkEarlyChange times one zone's early totals, from their receipt to the
// ratios that they cause. It should not depend on the number of services.
func BenchmarkEarlyChange(b *testing.B) {
	for _, services := range []int{110, 1100} {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) {
			f := newWarmFleet(b, services, 10, surging)
			sent := 0
			for i := 0; b.Loop(); i++ {
				if i%services == 0 {
					b.StopTimer()
					f.second(surging)
					f.hear(f.core.Advance(f.now))
					f.now.Mono += evaluationGap
					f.core.Advance(f.now) // the few beats that fell due
					f.vary(f.totals[0], 4*surging)
					for _, c := range f.totals[0].Groups {
						c.Passed = 0 // no time has gone by
					}
					b.StartTimer()
				}
				evaluations := f.core.Stats().Evaluations
				f.deliver(f.totals[0], f.services[i%services], true)
				sent += len(f.core.Advance(f.now))
				if f.core.Stats().Evaluations > evaluations+1 {
					b.Fatal("another service was visited")
				}
			}
			b.ReportMetric(float64(sent)/float64(b.N), "messages/op")
		})
	}
}

// BenchmarkBlockLists times a pass over the most rules, each blocking 50 callers.
func BenchmarkBlockLists(b *testing.B) {
	rules := make([]schema.Rule, bounds.MaxRules)
	for i := range 50 * len(rules) {
		r := &rules[i/50]
		r.Name, r.Callers = fmt.Sprint(i/50), append(r.Callers, schema.Pattern(fmt.Sprint("c", i)))
	}
	r := newRig(b, "", rules)
	r.offer(at(5))
	r.run(2 * time.Second)
	for b.Loop() {
		r.sent = nil
		r.run(time.Second)
	}
}
