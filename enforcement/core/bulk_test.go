package core

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func ignore(Outcome, string, uint64) {}

func TestDecideManySplitsByTheRatio(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		drop, shadow := rapid.Float64Range(0, 1).Draw(t, "drop"), rapid.Float64Range(0, 1).Draw(t, "shadow")
		n, draw := rapid.Uint64Range(1, 1e9).Draw(t, "n"), rapid.Uint32().Draw(t, "draw")
		r, name := newRig(t, "maps"), inMaps("eats", "/geocode")
		r.Apply(r.now, ratios(time.Minute, schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: drop, ShadowDrop: shadow, Rule: "cap"}))

		var blamed uint64
		many := r.DecideMany(exactly(name), n, draw, func(_ Outcome, rule string, n uint64) {
			if rule == "cap" {
				blamed += n
			}
		})
		if math.Abs(float64(many.Dropped)-drop*float64(n)) > 1.2 || math.Abs(float64(many.Dropped+many.ShadowDropped)-min(1, drop+shadow)*float64(n)) > 1.2 {
			t.Fatalf("got %+v", many)
		}
		r.close()
		if r.reported != many || many.Offered != n || blamed != many.Dropped+many.ShadowDropped {
			t.Fatalf("decided %+v, and reported %+v", many, r.reported)
		}

		r = newRig(t, "maps")
		r.Apply(r.now, ratios(time.Minute, schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: drop, ShadowDrop: shadow}))
		draw = r.place(nameOf(name)).draw()
		if outcome, _ := r.Decide("maps", "eats", "/geocode", 1); r.DecideMany(exactly(name), 1, draw, ignore) != countOf(outcome, 1) {
			t.Fatalf("one request was not judged as Decide judges it")
		}
	})
}

func TestRecordedOverflowKeepsItsNameAndTakesNoOthersRoom(t *testing.T) {
	r := newRig(t, "maps")
	r.Apply(r.now, ratios(time.Minute, blocking("bots", "bot-*", "*")))
	got := r.tally()
	names := []schema.Bucket{inMaps("bot-*", "*"), inMaps("eats", "*"), inMaps("*", "/geocode"), inMaps("*", "*")}
	for i := range wire.Room[0] {
		names = append(names, inMaps(fmt.Sprint("c", i), "/geocode"))
	}
	for _, name := range names {
		r.DecideMany(exactly(name), 3, 0, ignore)
	}
	r.close()
	for i, name := range names {
		if got[name].Offered != 3 || (got[name].Dropped == 3) != (i == 0) {
			t.Errorf("%v was reported as %+v", name, got[name])
		}
	}
}

// exactly leaves the names as they are, so they may be an overflow bucket's.
func exactly(b schema.Bucket) *Name { return &Name{b.Service, wire.ParseKey(b.Caller, b.Procedure)} }
