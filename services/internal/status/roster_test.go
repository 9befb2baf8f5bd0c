package status

import (
	"strings"
	"testing"
	"time"
)

func TestAReplicaIsMissedOnlyIfItFellSilentAndWasNotReplaced(t *testing.T) {
	var roster *Roster
	var now time.Time
	// An id's first letter is its zone.
	keep := func(seconds int, ids string) {
		for range seconds {
			now = now.Add(time.Second)
			for _, id := range strings.Fields(ids) {
				roster.hear(now, Beat{Job: Job{Role: aggregator, Shards: uint64(id[0])}, ID: id})
			}
		}
	}
	for _, c := range []struct {
		name, want string
		play       func()
	}{
		{"killed", "a2", func() { keep(6, "a1") }},
		{"a hiccup", "", func() { keep(5, "a1") }},
		{"told to stop", "", func() { roster.hear(now, Beat{ID: "a2", Leaving: true}); keep(9, "a1") }},
		{"thawed", "", func() { keep(9, "a1"); keep(1, "a1 a2") }},
		{"restarted at once", "", func() { keep(9, "a1 a3") }},
		{"restarted later", "", func() { keep(60, "a1"); keep(2, "a1 a3") }},
		{"another zone's starts", "a2", func() { keep(9, "a1 b1") }},
		{"one start does not replace two", "a4", func() { keep(1, "a1 a2 a4"); keep(1, "a1 a4"); keep(9, "a1 a3") }},
		{"the listener was cut off", "", func() { keep(60, ""); keep(4, "a1") }},
		{"it did not come back with NATS", "a2", func() { keep(60, ""); keep(7, "a1") }},
		{"forgotten", "", func() { keep(9, "a1"); roster.Forget(); keep(9, "a1") }},
		{"a day passes", "", func() { keep(9, "a1"); now = now.Add(LostFor); keep(1, "a1") }},
	} {
		roster, now = new(Roster), time.Unix(1_800_000_000, 0)
		keep(3, "a1 a2")
		c.play()
		got := ""
		for _, l := range roster.Lost() {
			got += l.ID
		}
		if got != c.want {
			t.Errorf("%s: lost %q, want %q", c.name, got, c.want)
		}
	}
}
