package ruleops

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
)

func zone(name schema.Zone, eats, rides float64) live.Zone {
	return live.Zone{Name: name, Clients: 1, Shards: math.MaxUint64, Buckets: []live.Bucket{
		{Key: wire.Key{Caller: "eats", Procedure: "/geocode"}, Traffic: live.Traffic{Rate: eats}},
		{Key: wire.Key{Caller: "rides", Procedure: "/eta"}, Traffic: live.Traffic{Rate: rides}},
	}}
}

func TestDropsFollowThePolicy(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	traffic := live.Service{Name: "maps", Zones: []live.Zone{zone("eu/a", 100, 100), zone("us/a", 500, 300)}}
	eats := schema.Patterns{"eats"}
	for name, c := range map[string]struct {
		rules []schema.Rule
		want  Drops
	}{
		"none":               {nil, Drops{}},
		"within":             {[]schema.Rule{{Name: "r", Limit: 2000}}, Drops{}},
		"global":             {[]schema.Rule{{Name: "r", Limit: 400}}, Drops{Dropped: 600}},
		"zonal":              {[]schema.Rule{{Name: "r", Limit: 400, Scope: schema.ScopeZonal}}, Drops{Dropped: 400}},
		"block":              {[]schema.Rule{{Name: "r", Callers: eats}}, Drops{Dropped: 600}},
		"shadow":             {[]schema.Rule{{Name: "r", Limit: 400, Mode: schema.ModeShadow}}, Drops{ShadowDropped: 600}},
		"narrow, then broad": {[]schema.Rule{{Name: "all", Limit: 600}, {Name: "eats", Callers: eats, Limit: 100}}, Drops{Dropped: 500}},
		"about to end":       {[]schema.Rule{{Name: "r", Limit: 400, Expires: now.Add(time.Second)}}, Drops{Dropped: 600}},
		"ended":              {[]schema.Rule{{Name: "r", Limit: 400, Expires: now}}, Drops{}},
	} {
		got := compare(now, traffic, nil, c.rules)
		off := math.Abs(got.After.Dropped-c.want.Dropped) + math.Abs(got.After.ShadowDropped-c.want.ShadowDropped)
		if got.Offered != 1000 || got.Before != (Drops{}) || off > 1 {
			t.Errorf("%s: got %+v, want %+v", name, got.Effect, c.want)
		}
	}

	got := compare(now, traffic,
		[]schema.Rule{{Name: "old", Callers: schema.Patterns{"rides"}}},
		[]schema.Rule{{Name: "new", Callers: eats}, {Name: "typo", Callers: schema.Patterns{"east"}}})
	if b := got.Buckets; len(b) != 2 || b[0].After.Dropped != 600 || !slices.Equal(b[0].Rules, []string{"new"}) ||
		b[1].Before.Dropped != 400 || b[1].After.Dropped != 0 || !slices.Equal(got.Idle, []string{"typo"}) {
		t.Errorf("moving a block gave %+v", got)
	}
}

// The loop may take seconds to prove these, but it does come to drop them.
func TestASmallExcessIsPreviewedExactly(t *testing.T) {
	for name, c := range map[string]struct {
		rules             []schema.Rule
		eats, rides, want float64
	}{
		"at the limit":         {[]schema.Rule{{Name: "r", Limit: 100}}, 100, 0, 0},
		"a little over":        {[]schema.Rule{{Name: "r", Limit: 100}}, 116, 0, 16},
		"a tiny limit":         {[]schema.Rule{{Name: "r", Limit: 1}}, 3, 0, 2},
		"behind a narrow rule": {[]schema.Rule{{Name: "eats", Callers: schema.Patterns{"eats"}, Limit: 100}, {Name: "all", Limit: 150}}, 116, 100, 66},
	} {
		traffic := live.Service{Name: "maps", Zones: []live.Zone{zone("us/a", c.eats, c.rides)}}
		if got := compare(time.Time{}, traffic, nil, c.rules).After.Dropped; math.Abs(got-c.want) > 0.01 {
			t.Errorf("%s: %g dropped, want %g", name, got, c.want)
		}
	}
}

func TestAnExtraBucketIsPreviewedUnderItsOwnRules(t *testing.T) {
	z := zone("us/a", 300, 0)
	for _, procedure := range []string{"address=1", "plan=free"} {
		key := wire.Key{Caller: "eats", Procedure: procedure, Kind: wire.NewProcedure}
		z.Buckets = append(z.Buckets, live.Bucket{Key: key, Traffic: live.Traffic{Rate: 300}})
	}
	got := compare(time.Now(), live.Service{Zones: []live.Zone{z}}, nil, []schema.Rule{
		{Name: "whole", Limit: 150},
		{Name: "address", Procedures: schema.Patterns{"address=*"}},
	})
	if b := got.Buckets; got.Offered != 300 || got.After.Dropped != 150 || len(b) != 2 ||
		b[0].Caller != "↳procedure:eats" || b[0].After.Dropped != 300 || !slices.Equal(b[0].Rules, []string{"address"}) {
		t.Errorf("got %+v", got)
	}
}
