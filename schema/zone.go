package schema

import (
	"fmt"
	"regexp"
	"strings"
)

// Region and zone names go into NATS subjects and permissions unescaped.
var placeSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}(/[a-z0-9][a-z0-9_-]{0,62})?$`)

const placeHint = "each name is 1 to 63 letters, digits, - or _"

// A Zone is written region/zone, such as us/a.
type Zone string

// ParseZone reads a zone, in any letter case.
func ParseZone(s string) (Zone, error) {
	p, err := ParsePlace(s)
	if err != nil || !strings.Contains(s, "/") {
		return "", fmt.Errorf("zone %q: want region/zone, such as us/a; %s", s, placeHint)
	}
	return Zone(p), nil
}

// Region returns the part before the slash.
func (z Zone) Region() string {
	region, _, _ := strings.Cut(string(z), "/")
	return region
}

// A Place is a region, such as us, or a zone, such as us/a.
type Place string

// ParsePlace reads a region or a zone, in any letter case.
func ParsePlace(s string) (Place, error) {
	lower := strings.ToLower(strings.TrimSpace(s))
	if !placeSyntax.MatchString(lower) {
		return "", fmt.Errorf("%q is not a region (us) or a zone (us/a); %s", s, placeHint)
	}
	return Place(lower), nil
}

// Places is a list of regions and zones. An empty list means everywhere.
type Places []Place

// Contains reports whether the list is empty or names the zone or its region.
func (ps Places) Contains(z Zone) bool {
	for _, p := range ps {
		if string(p) == string(z) || string(p) == z.Region() {
			return true
		}
	}
	return len(ps) == 0
}
