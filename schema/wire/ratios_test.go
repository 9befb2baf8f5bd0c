package wire_test

import (
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestPatternsApplyToExtraBuckets(t *testing.T) {
	m := schema.Ratios{Ratios: []schema.Ratio{
		{Caller: "↳procedure:eats", Procedure: "address=1", Drop: 0.1},
		{Caller: "eats", Procedure: "address=1", Drop: 0.2},
		{Caller: "↳procedure:*", Procedure: "address=*", Pattern: true, Drop: 0.3},
		{Caller: "↳procedure:*", Procedure: "*", Pattern: true},
		{Caller: "eats", Procedure: "*", Pattern: true, Drop: 0.4},
		{Caller: "*", Procedure: "*", Pattern: true, Drop: 0.5},
	}}
	index := wire.IndexRatios(m.Ratios)
	for key, want := range map[wire.Key]float64{
		{"eats", "address=1", wire.NewProcedure}: 0.1,
		{"eats", "address=1", wire.Ordinary}:     0.2,
		{"eats", "address=2", wire.NewProcedure}: 0.3,
		{"eats", "plan=free", wire.NewProcedure}: 0,
		{"eats", "address=2", wire.Ordinary}:     0.4,
		{"eats", "address=2", wire.NewBoth}:      0.5,
	} {
		if got := index.Lookup(key); got.Drop != want || got != m.Lookup(key.MarkedCaller(), key.Procedure) {
			t.Errorf("%+v has %+v, want a drop of %v, as a scan finds", key, got, want)
		}
	}
	if got := new(wire.RatioIndex).Lookup(wire.Rest); got != (schema.Ratio{}) {
		t.Errorf("an empty index has %+v", got)
	}
}
