package httprpc

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
)

// maxRoutes bounds the scan that each request pays for.
const maxRoutes = 1000

// A kind is what a segment of a route matches, from the narrowest.
type kind int

const (
	literal kind = iota
	anySegment
	remainder
)

type segment struct {
	kind kind
	text string // of a literal
}

type route struct {
	pattern  string
	method   string // "" for any
	segments []segment
}

// routes are sorted so that the first match is the most specific, whatever the
// order in which they were given.
type routes []route

func parseRoutes(patterns []string) (routes, error) {
	if len(patterns) > maxRoutes {
		return nil, fmt.Errorf("%d routes: the most is %d", len(patterns), maxRoutes)
	}
	var parsed routes
	var problems []error
	for _, pattern := range patterns {
		r, err := parseRoute(pattern)
		if err != nil {
			problems = append(problems, fmt.Errorf("route %q: %w", pattern, err))
			continue
		}
		at, found := slices.BinarySearchFunc(parsed, r, bySpecificity)
		if !found {
			parsed = slices.Insert(parsed, at, r)
		} else if parsed[at].pattern != r.pattern {
			problems = append(problems, fmt.Errorf("route %q: matches the same paths as %q", pattern, parsed[at].pattern))
		}
	}
	return parsed, errors.Join(problems...)
}

func bySpecificity(a, b route) int {
	byPath := slices.CompareFunc(a.segments, b.segments, func(x, y segment) int {
		if x.kind != y.kind {
			return int(x.kind - y.kind)
		}
		return strings.Compare(x.text, y.text)
	})
	// Backwards, so that HEAD comes before GET, which covers it, and any method last.
	return cmp.Or(byPath, strings.Compare(b.method, a.method))
}

var (
	methodSyntax   = regexp.MustCompile(`^([A-Za-z][\w-]*)[ \t]+(/.*)$`)
	wildcardSyntax = regexp.MustCompile(`^\{[\w-]+(\.\.\.)?\}$`)
)

func parseRoute(pattern string) (route, error) {
	pattern = strings.TrimSpace(pattern)
	if len(pattern) > schema.MaxProcedureLen {
		return route{}, fmt.Errorf("longer than %d bytes", schema.MaxProcedureLen)
	}
	parts := methodSyntax.FindStringSubmatch(pattern)
	if parts == nil {
		return parsePath(pattern)
	}
	r, err := parsePath(parts[2])
	r.method = strings.ToUpper(parts[1])
	r.pattern = r.method + " " + r.pattern
	if err == nil && r.method != parts[1] {
		err = fmt.Errorf("methods are in upper case: write %q", r.pattern)
	}
	return r, err
}

func parsePath(pattern string) (route, error) {
	if !strings.HasPrefix(pattern, "/") {
		return route{}, errors.New("want a path that starts with /, after at most one method, such as /users/{id} or POST /orders")
	}
	r := route{pattern: spell.Path(pattern)}
	if r.pattern != pattern && r.pattern+"/" != pattern {
		return route{}, fmt.Errorf("paths are cleaned before they are matched: write %q", r.pattern)
	}
	texts := strings.Split(r.pattern[1:], "/")
	for i, text := range texts {
		switch {
		case !wildcardSyntax.MatchString(text):
			if strings.ContainsAny(text, "{}<>*") || strings.HasPrefix(text, ":") {
				return route{}, fmt.Errorf("%q: write a wildcard as a whole segment, {name} or {name...}", text)
			}
			r.segments = append(r.segments, segment{kind: literal, text: text})
		case !strings.HasSuffix(text, "...}"):
			r.segments = append(r.segments, segment{kind: anySegment})
		case i == len(texts)-1:
			r.segments = append(r.segments, segment{kind: remainder})
		default:
			return route{}, fmt.Errorf("%s must come last", text)
		}
	}
	return r, nil
}

// find returns the route of a request or, with nil, its cleaned path.
func (rs routes) find(method, target string) (r *route, cleaned string) {
	// Servers disagree on whether %2F ends a segment, so a route may match
	// either reading.
	if len(rs) > 0 && strings.Contains(target, "%2") {
		if r := rs.match(method, spell.Path(keepEscapedSlash.Replace(target))); r != nil {
			return r, ""
		}
	}
	cleaned = spell.Path(target)
	return rs.match(method, cleaned), cleaned
}

var keepEscapedSlash = strings.NewReplacer("%2F", "%252F", "%2f", "%252F")

func (rs routes) match(method, cleaned string) *route {
	for i := range rs {
		if r := &rs[i]; r.matches(cleaned) && r.takes(method) {
			return r
		}
	}
	return nil
}

// takes ignores case, as some servers do.
func (r *route) takes(method string) bool {
	return r.method == "" || strings.EqualFold(method, r.method) || r.method == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}

func (r *route) matches(cleaned string) bool {
	rest := cleaned[1:]
	for _, s := range r.segments {
		if s.kind == remainder {
			return true
		}
		var text string
		text, rest, _ = strings.Cut(rest, "/")
		if (s.kind == literal && text != s.text) || (s.kind == anySegment && text == "") {
			return false
		}
	}
	return rest == ""
}
