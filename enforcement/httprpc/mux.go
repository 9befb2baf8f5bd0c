package httprpc

import "strings"

// MuxRoute spells a pattern of http.ServeMux as the route that matches the same
// paths, without its method and host. It returns "" for no pattern and for "/",
// which matches everything and so names nothing.
func MuxRoute(pattern string) string {
	at := strings.IndexByte(pattern, '/')
	if at < 0 || at == len(pattern)-1 {
		return ""
	}
	route := pattern[at:]
	if strings.HasSuffix(route, "/") {
		route += "{rest...}"
	}
	return cleanPath(strings.TrimSuffix(route, "{$}"))
}
