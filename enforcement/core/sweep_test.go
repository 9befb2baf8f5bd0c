package core

import (
	"maps"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

var padding = strings.Repeat("x", schema.MaxProcedureLen)

// longest returns the i-th name of the given length.
func longest(i, length int) string {
	digits := strconv.Itoa(i)
	return digits + padding[:length-len(digits)]
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMillionJunkNames(t *testing.T) {
	const (
		junkNames = 1_000_000
		seconds   = 8
		// Fewer looks than a real client takes keep the test quick.
		look    = 100 * time.Millisecond
		perLook = junkNames / seconds / int(time.Second/look)
		// The newcomer sends one request for this many of junk.
		newcomerEvery = 25
	)
	caller := func(i int) string { return longest(i, schema.MaxCallerLen) }
	path := func(i int) string { return longest(i, schema.MaxProcedureLen) }
	service := func(i int) string { return longest(i, schema.MaxServiceLen) }
	for name, c := range map[string]struct {
		junk      func(i int) schema.Bucket
		megabytes int64
	}{
		"callers": {func(i int) schema.Bucket { return inMaps(caller(i), "/geocode") }, 5},
		"paths":   {func(i int) schema.Bucket { return inMaps("bot", path(i)) }, 5},
		"both":    {func(i int) schema.Bucket { return inMaps(caller(i), path(i)) }, 5},
		"services": {func(i int) schema.Bucket {
			return schema.Bucket{Service: service(i), Caller: "bot", Procedure: "/"}
		}, 15},
		"the whole table": {func(i int) schema.Bucket {
			return schema.Bucket{Service: service(i % 100), Caller: caller(i), Procedure: path(i)}
		}, 80},
	} {
		t.Run(name, func(t *testing.T) {
			before := liveHeap()
			r := newRig(t, "maps")
			r.Apply(r.now, ratios(time.Minute, blocking("eats", "eats", "*"), blocking("service", "*", "*")))
			newcomer := inMaps("eats", "/late")
			var sent, ofEats, sentByEats uint64
			var ownRate float32
			r.onEntry = func(_ *wire.Report, name schema.Bucket, b *wire.BucketReport) {
				if name.Caller == "eats" {
					ofEats += b.Offered
				}
				if name == newcomer {
					ownRate = b.LastSecond
				}
			}
			for i := range junkNames {
				b := c.junk(i)
				if rule := r.ask(b.Service, b.Caller, b.Procedure); b.Service == "maps" && rule != "service" {
					t.Fatalf("junk name %d evaded the service's rule", i)
				}
				sent++
				if i > junkNames/4 && i%newcomerEvery == 0 {
					if rule := r.ask("maps", newcomer.Caller, newcomer.Procedure); rule != "eats" {
						t.Fatalf("after %d junk names, eats is judged by %q", i, rule)
					}
					sentByEats++
				}
				if i%perLook == perLook-1 {
					r.step(look)
				}
			}
			grown := liveHeap() - before
			t.Logf("%.1f MiB held; the largest report had %d bytes", float64(grown)/(1<<20), r.largest)
			if grown > c.megabytes<<20 || len(r.followed) > MaxServices {
				t.Errorf("holding %d MiB and following %d services", grown>>20, len(r.followed))
			}
			if want := float32(junkNames / seconds / newcomerEvery); ownRate < 0.95*want {
				t.Errorf("the heavy newcomer has a rate of %v under its own name, want %v", ownRate, want)
			}
			r.close()
			if ofEats != sentByEats {
				t.Errorf("%d of %d requests are reported under the caller that has a rule", ofEats, sentByEats)
			}
			if got := r.reported.Offered + r.Untracked(); got != sent+sentByEats {
				t.Errorf("%d of %d requests are accounted for", got, sent+sentByEats)
			}
		})
	}
}

// The rig refuses any report that NATS would.
func TestLargestReportFitsNATS(t *testing.T) {
	r := newRig(t, "first", "maps")
	// Long patterns give even the overflow buckets long names.
	const classes, unique = 20, 8
	m := ratios(time.Minute)
	for i := range classes {
		m.Callers = append(m.Callers, schema.Pattern(longest(i, schema.MaxCallerLen-unique)+"*"))
		m.Procedures = append(m.Procedures, schema.Pattern(longest(i, schema.MaxProcedureLen-unique)+"*"))
	}
	m.Ratios.Ratios = []schema.Ratio{mixed}
	r.Apply(r.now, m)
	for i := range 50_000 {
		caller := longest(i%classes, schema.MaxCallerLen-unique) + longest(i, unique)
		path := longest(i/classes%classes, schema.MaxProcedureLen-unique) + longest(i, unique)
		for _, outcome := range []Outcome{Admitted, ShadowDropped, Dropped} {
			r.add(nameOf(inMaps(caller, path)), nil, outcome, unknownRule, 1<<32-1)
		}
		// This service stops just short of where a report is split.
		r.ask("first", longest(i%296, schema.MaxCallerLen), padding)
		if i%1000 == 0 {
			r.step(100 * time.Millisecond)
		}
	}
	t.Logf("%d bytes", r.largest)
	if r.largest < 700<<10 {
		t.Error("the test no longer comes near the bound")
	}
}

func TestHeavyServiceDisplacesLightOnes(t *testing.T) {
	r := newRig(t)
	counts := r.tally()
	junk := 0
	for look := range 10 * looksASecond {
		for range 100 {
			junk++
			r.ask(strconv.Itoa(junk), "bot", "/")
			if look >= 2*looksASecond {
				r.ask("maps", "eats", "/geocode")
			}
		}
		r.step(pace.Look)
	}
	r.close()
	// It waits for the first junk to be found unruled, and is never evicted again.
	if got := counts[inMaps("eats", "/geocode")].Offered; !r.followed["maps"] || got < 6*4000 {
		t.Errorf("followed %v, with %d of its 32000 requests counted", r.followed["maps"], got)
	}
}

func TestNobodyCanPoseAsAnOverflowBucket(t *testing.T) {
	r := newRig(t, "maps")
	m := ratios(time.Minute, blocking("eats", "eats*", "*"))
	// Exact entries that spare two overflow buckets, which a flood then creates.
	m.Ratios.Ratios = append(m.Ratios.Ratios, schema.Ratio{Caller: "eats*", Procedure: "*"}, schema.Ratio{Caller: "*", Procedure: "*"}, blocking("rest", "*", "*"))
	r.Apply(r.now, m)
	for i := range 2 * wire.MaxBuckets {
		r.ask("maps", "eats"+strconv.Itoa(i), strconv.Itoa(i))
	}
	if r.find("maps", wire.Key{Caller: "eats*", Procedure: "*"}) == nil {
		t.Fatal("the flood made no overflow bucket")
	}
	r.run(3 * time.Second)
	counts := r.tally()
	if a, b := r.ask("maps", "eats*", "*"), r.ask("maps", "*", "*"); a != "eats" || b != "rest" {
		t.Errorf("posers were judged by %q and %q", a, b)
	}
	r.close()
	dropped := countOf(Dropped, 1)
	if want := (map[schema.Bucket]wire.Counts{inMaps("eats%2A", "%2A"): dropped, inMaps("%2A", "%2A"): dropped}); !maps.Equal(counts, want) {
		t.Errorf("reported %v, want %v", counts, want)
	}
}
