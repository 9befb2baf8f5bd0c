package aggregator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/status"
)

// keep has each client report for some seconds, after any edits.
func (r *rig) keep(seconds int, clients string, edits ...func(*wire.Report)) {
	for range seconds {
		for _, client := range strings.Fields(clients) {
			report := r.write(client, steady("eats", 10))
			report.Second = r.instant().Wall.Unix() - 1
			for _, edit := range edits {
				edit(report)
			}
			r.deliver(report)
		}
		r.wait(time.Second)
	}
}

func TestAClientIsMissedOnlyIfItFellSilentAndWasNotReplaced(t *testing.T) {
	final := func(m *wire.Report) { m.Final = true }
	idle := func(m *wire.Report) { m.Services[0].Buckets = nil }
	lasting := func(m *wire.Report) { m.Lasting = true }
	zoneHas := func(r *rig, n int) {
		r.core.learnClients(r.now, &wire.Broadcast{Ratios: schema.Ratios{Service: "maps", Zone: "us/a"}, Control: &wire.Control{ZoneClients: n}})
	}
	for _, c := range []struct {
		name, want string
		play       func(*rig)
	}{
		{"the only one is killed", "1 of 1", func(r *rig) { r.keep(7, "") }},
		{"a hiccup", "", func(r *rig) { r.keep(4, "") }},
		{"it closes", "", func(r *rig) { r.keep(1, "a", final); r.keep(20, "") }},
		{"it comes back", "", func(r *rig) { r.keep(300, ""); r.keep(1, "a") }},
		{"it is replaced at once", "", func(r *rig) { r.keep(20, "b") }},
		{"it is replaced, and the zone is then scaled down", "", func(r *rig) { r.keep(9, ""); r.keep(2, "b"); r.keep(1, "b", final); r.keep(20, "") }},
		{"it crashes again and again", "", func(r *rig) { r.keep(2, "b"); r.keep(9, ""); r.keep(20, "c") }},
		{"one of three is killed", "1 of 3", func(r *rig) { r.keep(3, "a b c"); r.keep(20, "b c") }},
		{"two are killed, and one is replaced", "1 of 3", func(r *rig) { r.keep(3, "a b c"); r.keep(9, "c"); r.keep(9, "c d") }},
		{"a day passes", "", func(r *rig) { r.keep(9, ""); r.now += status.LostFor }},
		{"it retires its idle service", "", func(r *rig) { r.keep(600, "a", idle); r.keep(20, "") }},
		{"it goes on with another service", "", func(r *rig) { r.keep(20, "a", func(m *wire.Report) { m.Services[0].Service = "search" }) }},
		{"an idle proxy is killed", "1 of 1", func(r *rig) { r.keep(600, "a", idle, lasting); r.keep(20, "") }},
		{"a shard's only one is killed", "1 of 5", func(r *rig) { r.core.shards = 1; zoneHas(r, 5); r.keep(2, "a"); r.keep(9, ""); zoneHas(r, 4) }},
		{"it is replaced on another shard", "", func(r *rig) { r.core.shards = 1; zoneHas(r, 5); r.keep(2, "a"); r.keep(9, ""); zoneHas(r, 5) }},
	} {
		r := warmRig(t)
		r.keep(3, "a")
		c.play(r)
		got := ""
		for _, l := range r.core.lostClients(r.now) {
			got += fmt.Sprintf("%d of %d", l.Lost, l.Had)
		}
		if got != c.want {
			t.Errorf("%s: lost %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAZoneHasItsClientsFaultsWhileTheyLast(t *testing.T) {
	r := warmRig(t)
	r.keep(2, "a b", func(m *wire.Report) {
		if m.Stamp.Source == "a" {
			m.Faults, m.Second = uint32(wire.IgnoringPasses), m.Second-60
		}
	})
	if z := r.core.zones(r.now)[0]; z.Faults != wire.IgnoringPasses || z.Skew != 60 || z.HeardFor.Duration() != 2*pace.Interval {
		t.Errorf("with a faulty client: %+v", z)
	}
	r.keep(1, "a b")
	if z := r.core.zones(r.now)[0]; z.Faults != 0 || z.Skew != 0 {
		t.Errorf("once it is mended: %+v", z)
	}
}
