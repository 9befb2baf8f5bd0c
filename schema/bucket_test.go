package schema_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/grl/grl/schema"
)

var xs = strings.Repeat("x", schema.MaxCallerLen)

var cleanCallers = map[string]string{
	"":              "unknown",
	"Café /地图":      "Café /地图",
	"a\r\n\x1b\xff": "a\uFFFD\uFFFD\uFFFD\uFFFD",
	"*":             "%2A",
	"a*b**":         "a*b*%2A",
	xs:              xs,
	xs + "y":        shortened(xs + "y"),
	xs[1:] + "é":    shortened(xs[1:] + "é"),
	xs[1:] + "\n":   shortened(xs[1:] + "\n"),
	xs[1:] + "*":    shortened(xs[1:] + "*"),
	xs[2:] + "*\n":  shortened(xs[2:] + "*\n"),
}

func shortened(name string) string { return fmt.Sprintf("%s#%016x", xs[17:], xxhash.Sum64String(name)) }

func TestClean(t *testing.T) {
	for raw, want := range cleanCallers {
		if got := (schema.Bucket{Caller: raw}).Clean().Caller; got != want {
			t.Errorf("%q became %q, want %q", raw, got, want)
		}
	}
}

func FuzzClean(f *testing.F) {
	for raw := range cleanCallers {
		f.Add(raw)
	}
	f.Add(strings.Repeat("\x80", 300))
	f.Fuzz(func(t *testing.T, raw string) {
		b := schema.Bucket{Caller: raw}.Clean()
		name := b.Caller
		if name == "" || len(name) > schema.MaxCallerLen || !utf8.ValidString(name) ||
			strings.ContainsFunc(name, unicode.IsControl) || strings.HasSuffix(name, "*") || b.Clean() != b {
			t.Errorf("%q became %q", raw, name)
		}
	})
}

func TestPatternMatches(t *testing.T) {
	for _, c := range []struct {
		pattern schema.Pattern
		name    string
		want    bool
	}{
		{"eats", "eats", true},
		{"eats", "eats2", false},
		{"eats", "Eats", false},
		{"eats*", "eats", true},
		{"eats*", "eat", false},
		{"/files/*", "/files", true},
		{"/files/*", "/files*", false},
		{"/files/*", "/filesystem", false},
		{"spiffe://us/*", "spiffe://us", false},
		{"*", "*", true},
		// An overflow bucket matches only if all of its names would.
		{"ea*", "eats*", true},
		{"eats*", "ea*", false},
		{"eats", "eats*", false},
	} {
		if got := c.pattern.Matches(c.name); got != c.want {
			t.Errorf("%q on %q: %v", c.pattern, c.name, got)
		}
	}
}
