package resend

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
)

var (
	routeMethod = regexp.MustCompile(`^([A-Z][\w-]*) (/.*)$`)
	// The wildcards of a route, and the end of an overflow bucket's name.
	wildcards = regexp.MustCompile(`\{[\w-]+(\.\.\.)?\}|\*$`)
	// A gateway escapes these in the values that it joins.
	joinEscapes = strings.NewReplacer("%25", "%", "%7C", "|")
)

// onlyReads reports whether HTTP promises that a method changes nothing.
func onlyReads(method string) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}, method)
}

// requestFor returns the request that a log recorded, or else one that is counted under c's procedure.
func requestFor(c replay.Count) load.Request {
	r := load.Request{Caller: c.Caller}
	if logged := c.Request; logged != nil && logged.Target != "" {
		r.Method = cmp.Or(logged.Method, http.MethodGet)
		if u, err := url.ParseRequestURI(logged.Target); err == nil {
			r.Path, r.RawPath, r.Query = u.Path, u.RawPath, strings.ReplaceAll(u.RawQuery, " ", "%20")
		} else {
			r.Path, _, _ = strings.Cut(logged.Target, "?")
		}
		return r
	}

	// A gateway joins a descriptor's other entries on, as in /orders|method=POST.
	for i, entry := range strings.Split(c.Procedure, "|") {
		key, value, isEntry := strings.Cut(entry, "=")
		switch key = strings.TrimPrefix(key, ":"); {
		case i == 0 && (!isEntry || strings.Contains(key, "/")):
			r.Path = entry
		case key == "method":
			r.Method = strings.ToUpper(value)
		case key == "path" && !strings.HasPrefix(r.Path, "/"):
			r.Path, r.Query, _ = strings.Cut(value, "?")
			r.Query = strings.ReplaceAll(r.Query, " ", "%20")
		}
	}
	if route := routeMethod.FindStringSubmatch(r.Path); route != nil {
		r.Method, r.Path = route[1], route[2]
	}
	if r.Path == schema.Unknown || r.Path == "*" {
		r.Path = "/"
	}
	r.Method, r.Path = cmp.Or(r.Method, http.MethodGet), wildcards.ReplaceAllLiteralString(joinEscapes.Replace(r.Path), "1")
	return r
}
