package wire_test

import (
	"testing"

	"github.com/grl/grl/schema/wire"
)

func TestKindsAreWrittenAsReleased(t *testing.T) {
	for written, kind := range map[string]wire.Kind{
		"eats":            wire.Ordinary,
		"↳procedure:eats": wire.NewProcedure,
		"↳caller:eats":    wire.NewCaller,
		"↳both:eats":      wire.NewBoth,
		"↳pair:eats":      wire.NewPair,
	} {
		key := wire.Key{Caller: "eats", Procedure: "/a", Kind: kind}
		if got := wire.ParseKey(written, "/a"); got != key || key.MarkedCaller() != written {
			t.Errorf("%q reads as %+v, and %+v is written %q", written, got, key, key.MarkedCaller())
		}
	}
}
