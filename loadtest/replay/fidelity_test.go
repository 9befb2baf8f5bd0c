package replay_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka/kafkatest"
)

// A demand is one caller's rate over time, in seconds.
type demand struct {
	caller string
	rate   func(t float64) float64
}

func surge(caller string, base, peak, from, to float64) demand {
	return demand{caller, func(t float64) float64 {
		if t >= from && t < to {
			return peak
		}
		return base
	}}
}

// recordFleet puts Poisson arrivals, one by one, to a fleet of two zones with
// ten clients each, and returns the records of both aggregator replicas.
func recordFleet(seed uint64, rules []schema.RuleSet, seconds int, demands []demand) (records []*wire.Record) {
	const clients, step = 10, time.Millisecond
	const warmUp = 8 * time.Second // as in a replay, the control plane is up before the traffic
	world, rng := virtual.NewWorld(seed, epoch.Add(-warmUp), virtual.HealthyNetwork), rand.New(rand.NewPCG(seed, 0))
	layout := virtual.Layout{Zones: []virtual.Zone{{Name: "us/a"}, {Name: "eu/a"}}, Replicas: 2}
	fleet := virtual.NewFleet(world, virtual.FleetConfig{Layout: layout, Rules: rules, Services: []string{"maps"}})
	var limiters []*virtual.Limiter
	for _, zone := range layout.Zones {
		for i := range clients {
			limiters = append(limiters, fleet.AddLimiter(world.AddNode(virtual.Client, schema.Place(zone.Name), i+1)))
		}
	}
	world.RunUntil(warmUp)
	for second := range seconds {
		var parts [2]wire.ServiceRecord
		for z := range parts {
			parts[z].Service = "maps"
			for _, d := range demands {
				parts[z].Buckets = append(parts[z].Buckets, &wire.BucketRecord{Caller: d.caller, Procedure: "/geocode"})
			}
			for replica := range 2 {
				records = append(records, &wire.Record{
					Version: wire.Version, Source: fmt.Sprint(z, replica), Zone: string(layout.Zones[z].Name), Shards: math.MaxUint64,
					Second: at(second).Unix(), Services: []*wire.ServiceRecord{&parts[z]},
				})
			}
		}
		for range time.Second / step {
			for i, d := range demands {
				expected := d.rate((world.Now() - warmUp).Seconds()) * step.Seconds()
				for next := rng.ExpFloat64(); next < expected; next += rng.ExpFloat64() {
					client := rng.IntN(2 * clients)
					outcome, _ := limiters[client].Decide(&schema.Bucket{Service: "maps", Caller: d.caller, Procedure: "/geocode"}, 1)
					b := parts[client/clients].Buckets[i]
					b.Offered++
					switch outcome {
					case core.Dropped:
						b.Dropped++
					case core.ShadowDropped:
						b.ShadowDropped++
					}
				}
			}
			world.RunUntil(world.Now() + step)
		}
	}
	return records
}

func TestARecordedOverloadGivesTheRecordedDrops(t *testing.T) {
	const limit = "{name: all, limit: 1000}"
	for name, c := range map[string]struct {
		rules   []string
		from    int
		demands []demand
	}{
		"a surge":                  {[]string{"{name: all, limit: 3000}"}, 0, []demand{surge("eats", 2200, 36_700, 10.3, 16.8)}},
		"a mild surge, mid-second": {[]string{limit}, 0, []demand{surge("eats", 500, 1500, 10.5, 25.5)}},
		"from silence":             {[]string{limit}, 0, []demand{surge("eats", 0, 2000, 10.7, 20.7)}},
		"a range inside the surge": {[]string{limit}, 25, []demand{surge("eats", 500, 3000, 10, 30)}},
		"a ramp":                   {[]string{limit}, 0, []demand{{"eats", func(t float64) float64 { return 100 * t }}}},
		"overlapping rules": {
			[]string{"{name: cap, callers: [batch], limit: 1000}", "{name: fair, limit: 2000, shed: fair}", "{name: trial, limit: 700, scope: zonal, mode: shadow}"}, 0,
			[]demand{surge("batch", 500, 4000, 8.2, 22.9), surge("eats", 900, 2500, 14.6, 28.1), surge("web", 200, 200, 0, 0)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, rules := kafkatest.Start(t), parse(t, c.rules...)
			kafkatest.Write(t, cfg, recordFleet(1, rules, 30, c.demands)...)
			r := run(t, replay.Kafka{Brokers: cfg.Brokers, From: at(c.from)}, rules)
			if r.RecordedDropped < 5000 {
				t.Fatalf("only %d drops were recorded", r.RecordedDropped)
			}
			near(t, "dropped", r.Dropped, float64(r.RecordedDropped), 0.03)
			near(t, "shadow-dropped", r.ShadowDropped, float64(r.RecordedShadowDropped), 0.03)
			t.Logf("replayed %d, recorded %d: %+.2f%%", r.Dropped, r.RecordedDropped, 100*(float64(r.Dropped)/float64(r.RecordedDropped)-1))
		})
	}
}
