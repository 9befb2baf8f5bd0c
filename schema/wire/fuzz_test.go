package wire_test

import (
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func FuzzParseKey(f *testing.F) {
	for _, seed := range []string{"eats", "↳both:eats", "↳pair:↳caller:", "↳", "\xe2\x86"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, caller string) {
		if key := wire.ParseKey(caller, "/"); key.MarkedCaller() != caller {
			t.Errorf("%q became %+v", caller, key)
		}
		if clean := (schema.Bucket{Caller: caller}).Clean().Caller; wire.ParseKey(clean, "/").IsExtra() || wire.IsOverflow(clean) {
			t.Errorf("a request from %q passes for the bucket %q", caller, clean)
		}
	})
}
