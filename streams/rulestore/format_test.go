package rulestore

import (
	"testing"

	"github.com/grl/grl/streams/natstest"
)

// The names are spelt out, since a release that looked elsewhere would find no rules.
func TestWhereVersion1Lies(t *testing.T) {
	s := connect(t, natstest.Start(t))
	replace(t, s, byFile, "maps.v1", rule("a", 1))
	if _, err := s.Identity(t.Context()); err != nil {
		t.Fatal(err)
	}
	kv, err := s.js.KeyValue(t.Context(), "grl-rules")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"identity", "service.maps=2Ev1"} {
		if _, err := kv.Get(t.Context(), key); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}
