package httprpc

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/grl/grl/schema/spell"
)

func FuzzCleanPath(f *testing.F) {
	for _, seed := range []string{"", "/a/%2e%2E/geocode?q=/..", "/%zz/../%2567", "/a/..;x/b#c", "//a%2F/", "/\xff%00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		got := spell.Path(target)
		if !path.IsAbs(got) || path.Clean(got) != got {
			t.Fatalf("%q became %q", target, got)
		}
		for _, spelling := range []string{"//" + target, "/x/../" + target, target + "?q=/..", url.PathEscape(got)} {
			if other := spell.Path(spelling); other != got {
				t.Errorf("%q is %q, but %q is %q", target, got, spelling, other)
			}
		}
	})
}

// A route must match what the same pattern does as a regular expression.
func FuzzRoute(f *testing.F) {
	f.Add("/users/{id}/orders/", "/users/7/orders")
	f.Add("/files/{rest...}", "/files")
	f.Add("/{a}/{b...}", "/")
	f.Add("/", "/x")
	f.Add("/users/:id", "/users/7")
	f.Fuzz(func(t *testing.T, pattern, target string) {
		r, err := parsePath(pattern)
		if err != nil {
			return
		}
		twin := "(?s)^"
		for text := range strings.SplitSeq(r.pattern[1:], "/") {
			switch {
			case strings.HasSuffix(text, "...}"):
				twin += "(/.*)?"
			case strings.HasPrefix(text, "{"):
				twin += "/[^/]+"
			default:
				twin += "/" + regexp.QuoteMeta(url.PathEscape(text))
			}
		}
		// Escaped, since a regular expression cannot hold every byte.
		cleaned := spell.Path(target)
		escaped := strings.ReplaceAll(url.PathEscape(cleaned), "%2F", "/")
		if want := regexp.MustCompile(twin + "$").MatchString(escaped); r.matches(cleaned) != want {
			t.Errorf("%q matches %q: want %v", pattern, cleaned, want)
		}
	})
}
