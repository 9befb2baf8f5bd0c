package wire_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func totalsOf(source string, seq, shards uint64, clients uint32) *wire.Totals {
	return &wire.Totals{Stamp: &wire.Stamp{Source: source, Seq: seq}, Shards: shards, Clients: clients}
}

func wantChoice(t *testing.T, rs *wire.Replicas, now time.Duration, want string, clients int) {
	t.Helper()
	rs.Choose(now)
	var sources []string
	for r := range rs.Followed {
		sources = append(sources, r.Totals.Stamp.Source)
	}
	slices.Sort(sources)
	if got := strings.Join(sources, " "); got != want || rs.Clients() != clients {
		t.Errorf("at %v it follows %q with %d clients, want %q with %d", now, got, rs.Clients(), want, clients)
	}
}

func TestTheReplicasThatHearMostAreFollowedInAnyOrder(t *testing.T) {
	for _, c := range []struct {
		totals  []*wire.Totals
		want    string
		clients int
	}{
		{[]*wire.Totals{totalsOf("half", 1, 0b11, 5), totalsOf("whole", 1, 0b11, 10)}, "whole", 10},
		{[]*wire.Totals{totalsOf("a", 1, 0b01, 4), totalsOf("a2", 1, 0b01, 3), totalsOf("b", 1, 0b10, 6)}, "a b", 10},
		{[]*wire.Totals{totalsOf("wide", 1, 0b11, 5), totalsOf("a", 1, 0b01, 4), totalsOf("b", 1, 0b10, 6)}, "a b", 10},
		{[]*wire.Totals{totalsOf("wide", 1, 0b11, 10), totalsOf("a", 1, 0b01, 4)}, "wide", 10},
	} {
		for range 2 {
			var rs wire.Replicas
			for _, totals := range c.totals {
				rs.Add(0, totals)
			}
			wantChoice(t, &rs, 0, c.want, c.clients)
			slices.Reverse(c.totals)
		}
	}
}

func TestAReplicaIsLeftOnlyForCause(t *testing.T) {
	var rs wire.Replicas
	rs.Add(0, totalsOf("a", 1, 1, 100))
	wantChoice(t, &rs, 0, "a", 100)
	rs.Add(0, totalsOf("b", 1, 1, 105))
	wantChoice(t, &rs, 0, "a", 100)
	rs.Add(0, totalsOf("b", 2, 1, 120))
	wantChoice(t, &rs, 0, "b", 120)
	if rs.Follows("a") || !rs.Follows("b") {
		t.Error("Follows disagrees with Followed")
	}

	rs.Add(time.Second, totalsOf("a", 2, 1, 100))
	wantChoice(t, &rs, pace.Silence, "b", 120)
	wantChoice(t, &rs, pace.Silence+1, "a", 100)
	wantChoice(t, &rs, time.Second+pace.Hold, "a", 100)
	wantChoice(t, &rs, time.Second+pace.Hold+1, "", 0)
}

func TestReplicasRefuseOldTotalsAndEndlessSources(t *testing.T) {
	var rs wire.Replicas
	if !rs.Add(0, totalsOf("a", 2, 1, 1)) || rs.Add(0, totalsOf("a", 2, 1, 2)) || rs.Add(0, totalsOf("a", 1, 1, 3)) {
		t.Error("only the first should be kept")
	}
	wantChoice(t, &rs, 0, "a", 1)
	for i := range 1000 {
		source := strconv.Itoa(i)
		if room := rs.HasRoom(source); rs.Add(0, totalsOf(source, 1, 1, 1)) != room {
			t.Fatalf("HasRoom said %v of source %d", room, i)
		}
	}
	if len(rs.All()) != 4*wire.Shards || !rs.HasRoom("a") || !rs.Add(0, totalsOf("a", 3, 1, 1)) {
		t.Errorf("it holds %d, or has no room for one of them", len(rs.All()))
	}
}
