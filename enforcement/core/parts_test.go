package core

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestEachNameOfARequestIsCountedOnce(t *testing.T) {
	r := newRig(t, "maps")
	got := r.tally()
	r.DecideParts("maps", []Part{
		{Procedure: "/looked-at"},
		{Caller: "eats", Cost: 1},
		{Procedure: "/a", Cost: 2},
		{Caller: "eats", Procedure: "/a", Cost: 1},
		{Procedure: "/b", Cost: 3},
		{Caller: "rides", Cost: 4},
		{Caller: "rides", Procedure: "/b", Cost: 5},
		{Caller: "pay", Procedure: "/c", Cost: 6},
	})
	r.Decide("maps", "↳procedure:eats", "/b", 7) // a forged mark
	r.close()
	want := map[schema.Bucket]wire.Counts{
		inMaps("eats", "/a"):                 {Offered: 2},
		inMaps("↳procedure:eats", "/b"):      {Offered: 3},
		inMaps("↳caller:rides", "/a"):        {Offered: 4},
		inMaps("↳pair:rides", "/b"):          {Offered: 5},
		inMaps("↳both:pay", "/c"):            {Offered: 6},
		inMaps("\uFFFDprocedure:eats", "/b"): {Offered: 7},
	}
	if !maps.Equal(got, want) {
		t.Errorf("reported %v, want %v", got, want)
	}
}

func TestPartsShareOneDrawAndOneOutcome(t *testing.T) {
	r := newRig(t, "maps")
	got := r.tally()
	r.Apply(r.now, ratios(time.Minute,
		schema.Ratio{Caller: "eats", Procedure: "/a", Drop: 0.25, Rule: "whole"},
		schema.Ratio{Caller: "↳procedure:eats", Procedure: "/b", Drop: 0.5, Rule: "narrow"}))
	rules := map[[2]string]int{}
	var dropped uint64
	for range 1000 {
		parts := []Part{{Caller: "eats", Procedure: "/a", Cost: 1}, {Caller: "eats", Procedure: "/b", Cost: 1}}
		r.DecideParts("maps", parts)
		rules[[2]string{parts[0].Rule, parts[1].Rule}]++
		if parts[0].Outcome == Dropped || parts[1].Outcome == Dropped {
			dropped++
		}
	}
	r.close()
	evenly := func(got, want int) bool { return got >= want-2 && got <= want+2 }
	if want := map[[2]string]int{{"whole", "narrow"}: 250, {"", "narrow"}: 250, {}: 500}; !maps.EqualFunc(rules, want, evenly) {
		t.Errorf("dropped by %v, want %v", rules, want)
	}
	if c := got[inMaps("eats", "/a")]; c != (wire.Counts{Offered: 1000, Dropped: dropped}) {
		t.Errorf("the request's own bucket has %+v", c)
	}
}

func TestAPatternAppliesToAnExtraBucket(t *testing.T) {
	for _, caller := range []string{"*", "↳procedure:*", "↳procedure:eats"} {
		r := newRig(t, "maps")
		r.Apply(r.now, ratios(time.Minute, blocking("address", caller, "address=*")))
		parts := []Part{{Caller: "eats", Procedure: "/a", Cost: 1}, {Procedure: "address=1", Cost: 1}}
		r.DecideParts("maps", parts)
		if parts[0].Outcome != Admitted || parts[1].Outcome != Dropped {
			t.Errorf("under the caller %q: %+v", caller, parts)
		}
	}
}

func TestExtraBucketsStayExtraWhenTheyOverflow(t *testing.T) {
	r := newRig(t, "maps")
	got := r.tally()
	const requests = 3 * wire.MaxBuckets
	for i := range requests {
		r.DecideParts("maps", []Part{{Caller: fmt.Sprint("c", i), Procedure: "/a", Cost: 1}, {Procedure: fmt.Sprint("address=", i), Cost: 1}})
	}
	r.close()
	sums := map[bool]uint64{}
	for b, c := range got {
		sums[wire.ParseKey(b.Caller, b.Procedure).IsExtra()] += c.Offered
	}
	if sums[false] != requests || sums[true] != requests {
		t.Errorf("%d ordinary and %d extra, want %d of each", sums[false], sums[true], requests)
	}
}
