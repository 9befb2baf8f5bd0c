package schema_test

import (
	"strings"
	"testing"

	"github.com/grl/grl/schema"
)

func TestParseZone(t *testing.T) {
	if z, err := schema.ParseZone(" US-East/1a\r\n"); z != "us-east/1a" || z.Region() != "us-east" || err != nil {
		t.Errorf("got %q, %v", z, err)
	}
	for _, bad := range []string{"", "us", "us/", "/a", "us/a/b", "us.a", "us/*", "us/>", "us/a b", "us/" + strings.Repeat("a", 64)} {
		if z, err := schema.ParseZone(bad); err == nil {
			t.Errorf("%q was read as %q", bad, z)
		}
	}
}

func TestPlacesContains(t *testing.T) {
	places := schema.Places{"us", "eu/a"}
	for zone, want := range map[schema.Zone]bool{"us/b": true, "eu/a": true, "eu/ab": false, "usa/a": false} {
		if places.Contains(zone) != want || !schema.Places(nil).Contains(zone) {
			t.Errorf("%s: want %v, and always within the empty list", zone, want)
		}
	}
}
