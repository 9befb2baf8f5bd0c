package wire_test

import (
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func FuzzCutMark(f *testing.F) {
	for _, seed := range []string{"eats", "↳both:eats", "↳pair:↳caller:", "↳", "\xe2\x86"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, caller string) {
		if mark, rest := wire.CutMark(caller); string(mark)+rest != caller {
			t.Errorf("%q became %q and %q", caller, mark, rest)
		}
		if clean := (schema.Bucket{Caller: caller}).Clean().Caller; wire.IsExtra(clean) || wire.IsOverflow(clean) {
			t.Errorf("a request from %q passes for the bucket %q", caller, clean)
		}
	})
}
