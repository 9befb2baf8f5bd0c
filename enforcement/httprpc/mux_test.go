package httprpc

import "testing"

func TestAMuxPatternIsSpeltAsItsRoute(t *testing.T) {
	for pattern, want := range map[string]string{
		"/geocode":                     "/geocode",
		"GET  maps.example/users/{id}": "/users/{id}",
		"/files/{path...}":             "/files/{path...}",
		"/static/":                     "/static/{rest...}",
		"/users/{id}/{$}":              "/users/{id}",
		"/{$}":                         "/",
		"/caf%C3%A9":                   "/café",
		"/":                            "",
		"GET maps.example/":            "",
		"":                             "",
	} {
		if got := MuxRoute(pattern); got != want {
			t.Errorf("%q is spelt %q, want %q", pattern, got, want)
		}
		if r, err := parseRoute(want); want != "" && (err != nil || r.pattern != want) {
			t.Errorf("%q as a route is %q (%v)", want, r.pattern, err)
		}
	}
}
