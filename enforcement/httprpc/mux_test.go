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
		if got := muxRoute(pattern); got != want {
			t.Errorf("%q is spelt %q, want %q", pattern, got, want)
		}
		if r, err := parseRoute(want); want != "" && (err != nil || r.pattern != want) {
			t.Errorf("%q as a route is %q (%v)", want, r.pattern, err)
		}
	}
}

func TestOnlyARouteWithAMethodGoesBeforeTheMux(t *testing.T) {
	namer := newNamer(t, Naming{Routes: []string{"POST /users/{name}", "/orders/{n}", "PUT /files/{name}"}})
	for _, c := range [][4]string{
		{"POST /users/{id}", "POST", "/users/7", "POST /users/{name}"},
		{"POST /users/{id}", "POST", "/users/%2e%2e", "POST /users/{name}"},
		{"GET /users/{id}", "GET", "/users/7", "/users/{id}"},
		{"POST /orders/{id}", "POST", "/orders/7", "/orders/{id}"},
		{"/files/", "PUT", "/files/a", "PUT /files/{name}"},
		{"/files/", "PUT", "/files/a/b", "/files/{rest...}"},
		{"/", "GET", "/orders/7", "/orders/{n}"},
	} {
		if got := namer.MuxProcedure(c[0], c[1], c[2]); got != c[3] {
			t.Errorf("%s %s under %q is named %q, want %q", c[1], c[2], c[0], got, c[3])
		}
	}
}
