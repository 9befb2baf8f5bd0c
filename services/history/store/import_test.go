package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

func trace(caller string, from, interval int64, counts ...uint64) Trace {
	t := Trace{Bucket: schema.Bucket{Service: "maps", Caller: caller, Procedure: "/geocode"}, Zone: "us/a", Interval: time.Duration(interval) * time.Second}
	for i, n := range counts {
		t.Samples = append(t.Samples, Sample{Time: at(from + int64(i)*interval), Offered: n})
	}
	return t
}

func (r *rig) imports(traces ...Trace) Imported {
	r.tb.Helper()
	result, err := r.Import(r.tb.Context(), traces...)
	r.must(err)
	return result
}

func TestImportingTwiceChangesNothing(t *testing.T) {
	r := newRig(t, Config{})
	// The same bucket twice in a call, as from two hosts, adds up.
	traces := []Trace{trace("eats", t0, 600, 400, 0), trace("eats", t0, 600, 20), trace("bot*", t0+600, 600, 1)}
	equal(t, "first", r.imports(traces...), Imported{Added: 3})
	equal(t, "second", r.imports(traces...), Imported{Unchanged: 3})
	equal(t, "points", r.points(usage.Series{Service: "maps", Caller: "eats"}, t0, t0+day, 300), []usage.Point{
		{Time: t0, Seconds: 300, Offered: 210, Peak: 0.7, PeakTime: t0, PeakIsMean: true},
		{Time: t0 + 300, Seconds: 300, Offered: 210, Peak: 0.7, PeakTime: t0 + 300, PeakIsMean: true},
		{Time: t0 + 600, Seconds: 300, PeakTime: t0 + 600},
		{Time: t0 + 900, Seconds: 300, PeakTime: t0 + 900},
	})
	equal(t, "an overflow bucket", r.export("maps")[1].Caller, "bot*")
	equal(t, "finer rows", r.imports(trace("eats", t0-300, 300, 1, 2, 3)), Imported{Added: 1, Replaced: 2})
	equal(t, "offered", r.points(wholeService, t0, t0+day, day)[0].Offered, 2+3+1)
}

func TestLiveDataHidesImports(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("eu/a", t0+70, 9))
	equal(t, "result", r.imports(trace("eats", t0, 60, 100, 200, 300)), Imported{Added: 3, Hidden: 1})
	for range 2 {
		equal(t, "points", r.points(wholeService, t0, t0+day, hour), []usage.Point{{Time: t0, Seconds: 121, Offered: 409, Peak: 9, PeakTime: t0 + 70}})
		var offered uint64
		for _, row := range r.export("maps") {
			equal(t, "marked", row.Imported, row.Zone == "us/a")
			offered += row.Offered
		}
		equal(t, "exported", offered, 409)
		r.pass("eu/a", t0+3*day)
		r.maintain()
	}
}

func TestImportsOfAnyAgeAreKeptButNotTheFuture(t *testing.T) {
	r := newRig(t, Config{Retention: 48 * time.Hour})
	equal(t, "result", r.imports(trace("eats", r.now-3*day, day, 1, 2, 3, 4, 5), trace("eats", 0, day, 6)), Imported{Added: 5, Future: 1})
	r.now += 400 * day
	r.maintain()
	equal(t, "rows", len(r.export("maps")), 5)
}

func TestImportingAfreshForgetsOnlyThatServicesImports(t *testing.T) {
	r := newRig(t, Config{})
	other := trace("eats", t0, 60, 1)
	other.Bucket.Service = "pay"
	r.ingest(eats("us/a", t0+hour, 100))
	r.imports(trace("east", t0, 60, 20), other)
	for _, c := range []struct {
		traces  []Trace
		offered uint64
	}{
		{[]Trace{trace("eats", r.now+day, 60, 1)}, 120},
		{[]Trace{trace("eats", t0, 60, 3), trace("rides", t0, 60, 4)}, 107},
	} {
		_, err := r.ImportAfresh(t.Context(), c.traces...)
		r.must(err)
		equal(t, "offered", r.points(wholeService, t0, t0+day, day)[0].Offered, c.offered)
	}
	equal(t, "the other service's rows", len(r.export("pay")), 1)
}

func TestABadImportStoresNothing(t *testing.T) {
	r := newRig(t, Config{})
	noZone, overdropped := trace("b", t0, 60, 1), trace("b", t0, 60, 1)
	noZone.Zone, overdropped.Samples[0].Dropped = "us", 2
	var many []Trace
	for i := range wire.MaxBuckets {
		many = append(many, trace(fmt.Sprint(i), t0, 60, 1))
	}
	for cause, traces := range map[string][]Trace{
		"region/zone":             {noZone},
		"fewer than were dropped": {overdropped},
		"before 1970":             {trace("b", -60, 60, 1)},
		"whole number":            {trace("b", t0, 0, 1)},
		"overlap":                 {trace("b", t0, 60, 1), trace("b", t0+30, 60, 1)},
		"the most is 1537":        many,
	} {
		_, err := r.Import(t.Context(), append(traces, trace("good", t0, 60, 1))...)
		if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want a refusal with %q, got %v", cause, err)
		}
	}
	equal(t, "stored", r.count("imports"), 0)
}
