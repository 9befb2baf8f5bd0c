package store

import (
	"testing"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

func TestAnExtraBucketAddsOnlyToItsOwnName(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(second("us/a", t0, "maps", bucket("eats", "/geocode", 7), bucket("↳procedure:eats", "plan=free", 7)))
	for range 2 { // from seconds, then from rollups
		for _, s := range []usage.Series{wholeService, {Service: "maps", Caller: "eats"}, {Service: "maps", Procedure: "plan=free"}} {
			equal(t, s.Caller+s.Procedure, r.points(s, t0, t0+day, day)[0].Offered, 7)
		}
		equal(t, "exported rows", len(r.export("maps")), 1)
		r.pass("us/a", t0+3*day)
		r.maintain()
	}
}

func TestAPartHoldsAnExtraBucketUnderItsMark(t *testing.T) {
	b := newBlock(t0)
	b.keys.of(wire.Key{Caller: "eats", Procedure: "plan=free", Kind: wire.NewProcedure})
	part := unseal(b.encode())
	equal(t, "names", part.Len(), 1)
	equal(t, "caller", part.Text(), "↳procedure:eats")
}
