package httprpc

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
)

func newNamer(t *testing.T, n Naming) *Namer {
	t.Helper()
	namer, err := NewNamer(n)
	if err != nil {
		t.Fatal(err)
	}
	return namer
}

func TestSpellingsOfAPathShareOneProcedure(t *testing.T) {
	namer := newNamer(t, Naming{})
	for want, targets := range map[string][]string{
		"/geocode": {
			"/geocode", "/geocode?q=/a/..", "/geocode#top", "/geocode/", "//geocode", "/./geocode", "/a/../geocode",
			"/../geocode", "/%67eocode", "/a/%2e%2E/geocode", "/a%2F..%2Fgeocode", "/geocode%2F", "geocode",
			"/%zz/../%67eocode", "/%/%2e%2e/geocode",
			"/geocode;jsessionid=7", "/a/..;x/geocode",
		},
		"/":                 {"", "/", "//", "/..", "?q"},
		"/Geocode":          {"/Geocode"},
		"/%67eocode":        {"/%2567eocode", "/%zz/../%2567eocode"},
		"/100%":             {"/100%", "/100%25"},
		"/a?b":              {"/a%3Fb"},
		"/maps.v1.Maps/Get": {"/maps.v1.Maps/Get"},
	} {
		for _, target := range targets {
			if got := namer.Procedure(nil, "GET", target); got != want {
				t.Errorf("%q is named %q, want %q", target, got, want)
			}
		}
	}
}

func TestTheMostSpecificRouteWinsInAnyOrder(t *testing.T) {
	patterns := []string{
		"/users/{id}", "/users/me", "/users/{id}/orders/", " /files/{rest...}", "/files/{name}/meta", "/files",
		"/{tenant}/me", "/users/{id}", "/static/{rest...}",
	}
	for range 2 {
		namer := newNamer(t, Naming{Routes: patterns})
		for target, want := range map[string]string{
			"/users/7":              "/users/{id}",
			"/users/me":             "/users/me",
			"/acme/me":              "/{tenant}/me",
			"//users/7/./orders/?a": "/users/{id}/orders",
			"/users/a%2fb/orders":   "/users/{id}/orders",
			"/users%2F7%2Forders":   "/users/{id}/orders",
			"/users":                "/users",
			"/users/7/orders/9":     "/users/7/orders/9",
			"/files":                "/files",
			"/files/a/b/c":          "/files/{rest...}",
			"/files/a/meta":         "/files/{name}/meta",
			"/static/":              "/static/{rest...}",
			"/staticky":             "/staticky",
			"/":                     "/",
		} {
			if got := namer.Procedure(nil, "GET", target); got != want {
				t.Errorf("%q is named %q, want %q", target, got, want)
			}
		}
		slices.Reverse(patterns)
	}
}

func TestBadNamingIsRefusedWithEveryCause(t *testing.T) {
	causes := map[string]string{
		"users/{id}":                   "starts with /",
		"GET|POST /users":              "at most one method",
		"GET maps.example/users":       "starts with /",
		"post /users":                  `write "POST /users"`,
		"POST /users/:id":              `":id": write a wildcard`,
		"/users/:id":                   `":id": write a wildcard`,
		"/users/<id>":                  `"<id>": write a wildcard`,
		"/files/*":                     `"*": write a wildcard`,
		"/users/{id":                   `"{id": write a wildcard`,
		"/users/{}":                    `"{}": write a wildcard`,
		"/v{n}/users":                  `"v{n}": write a wildcard`,
		"/{rest...}/meta":              "{rest...} must come last",
		"/a//b?c":                      `write "/a/b"`,
		"/orders/{n}":                  `same paths as "/orders/{id}"`,
		"/" + strings.Repeat("a", 256): "longer than 256 bytes",
	}
	naming := Naming{CallerHeader: "X Caller", ProcedureHeader: "Rpc-Procedure:", Routes: []string{"/orders/{id}"}}
	for pattern := range causes {
		naming.Routes = append(naming.Routes, pattern)
	}
	causes[naming.CallerHeader], causes[naming.ProcedureHeader] = "not a header name", "not a header name"
	_, err := NewNamer(naming)
	if err == nil {
		t.Fatal("accepted")
	}
	for input, cause := range causes {
		if !slices.ContainsFunc(strings.Split(err.Error(), "\n"), func(line string) bool {
			return strings.Contains(line, `"`+input+`"`) && strings.Contains(line, cause)
		}) {
			t.Errorf("no line says %q of %q in:\n%v", cause, input, err)
		}
	}
	if _, err := NewNamer(Naming{Routes: slices.Repeat([]string{"/a"}, maxRoutes+1)}); err == nil {
		t.Error("accepted too many routes")
	}
}

func TestHeadersNameTheRequest(t *testing.T) {
	h := http.Header{"Rpc-Caller": {"eats"}, "X-App": {"rides"}, "Rpc-Procedure": {"Maps::geocode"}}
	plain := newNamer(t, Naming{})
	custom := newNamer(t, Naming{CallerHeader: "x-app", ProcedureHeader: "rpc-procedure"})
	got := []string{
		plain.Caller(h), plain.Procedure(h, "GET", "/a"),
		custom.Caller(h), custom.Procedure(h, "GET", "/a"),
		custom.Caller(nil), custom.Procedure(nil, "GET", "/a"),
	}
	if want := []string{"eats", "/a", "rides", "Maps::geocode", "", "/a"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNamingACleanPathAllocatesNothing(t *testing.T) {
	namer := newNamer(t, Naming{Routes: []string{"/users/{id}/orders"}})
	if n := testing.AllocsPerRun(100, func() {
		namer.Procedure(nil, "GET", "/users/7/orders?page=2")
		namer.Procedure(nil, "GET", "/geocode")
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestARouteMayHaveAMethod(t *testing.T) {
	patterns := []string{"POST  /orders", "/orders", "GET /orders/{id}", "/orders/new", "GET /files/{rest...}", "HEAD /files/{rest...}"}
	for range 2 {
		namer := newNamer(t, Naming{Routes: patterns})
		for request, want := range map[string]string{
			"POST //orders/":            "POST /orders",
			"post /orders":              "POST /orders",
			"POST http://shop/orders?a": "POST /orders",
			"POST http:/orders":         "POST /orders",
			"GET /orders":               "/orders",
			" /orders":                  "/orders",
			"GET /orders/7":             "GET /orders/{id}",
			"HEAD /orders/7":            "GET /orders/{id}",
			"PUT /orders/7":             "/orders/7",
			"GET /orders/new":           "/orders/new",
			"HEAD /files/a":             "HEAD /files/{rest...}",
			"GET /files/a":              "GET /files/{rest...}",
		} {
			method, target, _ := strings.Cut(request, " ")
			if got := namer.Procedure(nil, method, target); got != want {
				t.Errorf("%q is named %q, want %q", request, got, want)
			}
		}
		slices.Reverse(patterns)
	}
}

func TestACredentialIsNamedByItsDigest(t *testing.T) {
	namer := newNamer(t, Naming{CallerHeader: "authorization", ProcedureHeader: "X-Job-Token"})
	for _, value := range []string{"Bearer s3cret", "bearer \t s3cret "} {
		if got := namer.Caller(http.Header{"Authorization": {value}}); got != schema.Digest("Bearer s3cret") {
			t.Errorf("%q is named %q", value, got)
		}
	}
	// Anyone may know a digest, so it must not name its owner.
	known := schema.Digest("job")
	if got := namer.Procedure(http.Header{"X-Job-Token": {known}}, "GET", "/a"); got != schema.Digest(known) {
		t.Errorf("the procedure is %q", got)
	}
	if caller, procedure := namer.Caller(nil), namer.Procedure(nil, "GET", "/a"); caller != "" || procedure != "/a" {
		t.Errorf("without the headers the names are %q and %q", caller, procedure)
	}
}
