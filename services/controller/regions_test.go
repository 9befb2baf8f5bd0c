package controller

import (
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/status"
)

func TestARegionIsMissedOnlyIfItFellSilentUnderAGlobalRule(t *testing.T) {
	for _, c := range []struct {
		name    string
		clients uint32
		scope   schema.Scope
		silence time.Duration
		want    []string
	}{
		{"cut off", 3, schema.ScopeGlobal, 6 * time.Second, []string{"eu"}},
		{"a hiccup", 3, schema.ScopeGlobal, 4 * time.Second, nil},
		{"drained", 0, schema.ScopeGlobal, time.Minute, nil},
		{"the rule is no longer global", 3, schema.ScopeRegional, time.Minute, nil},
		{"long gone", 3, schema.ScopeGlobal, status.LostFor + time.Second, nil},
	} {
		core := NewCore("c", "us", pace.Instant{})
		for seq, clients := range []uint32{3, c.clients} {
			for _, zone := range []string{"us/a", "eu/a"} {
				core.Receive(pace.Instant{}, &wire.Totals{
					Stamp: &wire.Stamp{Source: zone, Seq: uint64(seq + 1)}, Zone: zone, Service: "maps", Shards: wire.AllShards, Clients: clients})
			}
		}
		core.SetRules(pace.Instant{}, []schema.RuleSet{{Service: "maps", Rules: []schema.Rule{{Name: "capacity", Limit: 10, Scope: c.scope}}}})
		if got := core.lostRegions(c.silence); !slices.Equal(got, c.want) {
			t.Errorf("%s: lost %q, want %q", c.name, got, c.want)
		}
	}
}
