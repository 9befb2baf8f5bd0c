package httprpc

import (
	"strings"

	"github.com/grl/grl/schema/spell"
)

// MuxProcedure names a request that a pattern of http.ServeMux has matched, or
// none if pattern is "". Only a route with a method goes before the pattern, so
// that no spelling of a path can reach one handler under the name of another.
func (n *Namer) MuxProcedure(pattern, method, target string) string {
	byMux := muxRoute(pattern)
	if byMux == "" {
		return n.Procedure(nil, method, target)
	}
	if r, _ := n.routes.find(method, target); r != nil {
		if r.method == "" {
			return byMux
		}
		return r.pattern
	}
	// To the mux /users/%2e%2e is one of /users/{id}, and so of a route that covers all those.
	r := n.routes.match(method, byMux)
	if r != nil && r.method != "" && (strings.HasSuffix(r.pattern, "...}") || !strings.HasSuffix(byMux, "...}")) {
		return r.pattern
	}
	return byMux
}

// muxRoute spells a pattern of http.ServeMux as the route that matches the same
// paths, without its method and host. It returns "" for no pattern and for "/",
// which matches everything and so names nothing.
func muxRoute(pattern string) string {
	at := strings.IndexByte(pattern, '/')
	if at < 0 || at == len(pattern)-1 {
		return ""
	}
	route := pattern[at:]
	if strings.HasSuffix(route, "/") {
		route += "{rest...}"
	}
	return spell.Path(strings.TrimSuffix(route, "{$}"))
}
