package grlhttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/pointtest"
	"github.com/grl/grl/schema"
)

// wantBalance checks a response's status and RateLimit, such as `200 "free";r=3`.
// request is a method and a URL, and headers are names and values in turn.
func wantBalance(t *testing.T, via http.RoundTripper, request, want string, headers ...string) http.Header {
	t.Helper()
	method, url, _ := strings.Cut(request, " ")
	r := pointtest.Must(http.NewRequestWithContext(t.Context(), method, url, nil))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	res, err := via.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if got := strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", pointtest.Balances(res.Header.Values("RateLimit")))); got != want {
		t.Errorf("%s with %q: got %s, want %s", request, headers, got, want)
	}
	return res.Header
}

func TestBothSidesHoldAQuotaAndGiveTheTrueWait(t *testing.T) {
	const rule = `{name: free, match: {method: POST, host: 127.0.0.1, path: /a, header.rpc-caller: eats}, per: [query.key], quota: 2/year}`
	for url, via := range map[string]http.RoundTripper{
		serve(t, middleware(pointtest.WithQuotas(t, rule), grlhttp.ServerConfig{})(echo)): direct,
		serve(t, echo): transport(pointtest.WithQuotas(t, rule), grlhttp.ClientConfig{Caller: "eats"}),
	} {
		var caller []string
		if via == direct {
			caller = []string{"Rpc-Caller", "eats"}
		}
		wantBalance(t, via, "GET "+url+"/a?key=k", "200", caller...)
		wantBalance(t, via, "POST "+url+"/a?key=k", `200 "free";r=1`, caller...)
		wantBalance(t, via, "POST "+url+"//a/?%6Bey=%6B", `200 "free";r=0`, caller...)
		for _, query := range []string{"key=k", "key=j&key=k", "key=k&key=j", "KEY=k"} {
			h := wantBalance(t, via, "POST "+url+"/a?"+query, `429 "free";r=0`, caller...)
			start, end := schema.Year.Around(time.Now())
			wait := time.Duration(pointtest.Must(strconv.Atoi(h.Get("Retry-After")))) * time.Second
			if extra := wait - time.Until(end); extra < 0 || extra > time.Minute || h.Get("Grl-Rule") != "free" ||
				h.Get("RateLimit-Policy") != fmt.Sprintf(`"free";q=2;w=%.0f`, end.Sub(start).Seconds()) {
				t.Errorf("refused with %v", h)
			}
		}
		wantBalance(t, via, "POST "+url+"/a?key=j", `200 "free";r=1`, caller...)
	}
}

func TestARepeatedHeaderNeitherEvadesAQuotaNorCountsTwice(t *testing.T) {
	l := pointtest.WithQuotas(t, `{name: all, except: [{match: {header.x-plan: paid}}], quota: 9/year}`)
	request := "GET " + serve(t, middleware(l, grlhttp.ServerConfig{})(echo)) + "/a"
	wantBalance(t, direct, request, "200", "X-Plan", "paid")
	wantBalance(t, direct, request, `200 "all";r=8`, "X_Plan", "paid")
	wantBalance(t, direct, request, `200 "all";r=7`, "X-Plan", "paid", "X-Plan", "trial", "X-Plan", "zero")
	l.WantCounted("unknown /a 3")
}

func TestForwardedForCountsOnlyFromATrustedProxy(t *testing.T) {
	l := pointtest.WithQuotas(t, `{name: each, per: [address], quota: 9/year}`)
	open := "GET " + serve(t, middleware(l, grlhttp.ServerConfig{})(echo))
	behind := "GET " + serve(t, middleware(l, grlhttp.ServerConfig{TrustedProxies: []string{"127.0.0.0/8"}})(echo))
	wantBalance(t, direct, open, `200 "each";r=8`, "X-Forwarded-For", "192.0.2.1")
	wantBalance(t, direct, open, `200 "each";r=7`, "X-Forwarded-For", "192.0.2.2")
	wantBalance(t, direct, behind, `200 "each";r=8`, "X-Forwarded-For", "192.0.2.1, 2001:db8::1")
	wantBalance(t, direct, behind, `200 "each";r=7`, "X-Forwarded-For", "192.0.2.2, 2001:db8::2")
}

func TestAHandlerChargesItsOwnRequestOnce(t *testing.T) {
	l, key := pointtest.WithQuotas(t, `{name: tokens, per: [procedure], quota: 100/year}`), pointtest.KeyFile(t)
	limit, mux := middleware(l, grlhttp.ServerConfig{PassKeyFile: key}), http.NewServeMux()
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { grlhttp.Charge(r.Context(), 60) })
	mux.HandleFunc("/batch", func(_ http.ResponseWriter, r *http.Request) {
		limit(mux).ServeHTTP(httptest.NewRecorder(), pointtest.Must(http.NewRequestWithContext(r.Context(), http.MethodGet, "/part", nil)))
	})
	otherService := pointtest.Must(grlhttp.Middleware(l.Limiter, grlhttp.ServerConfig{Service: "edge"}))
	get := "GET " + serve(t, limit(limit(otherService(mux))))
	for path, via := range map[string]http.RoundTripper{"/counted": direct, "/passed": transport(l, grlhttp.ClientConfig{Caller: "eats", PassKeyFile: key})} {
		wantBalance(t, via, get+path, `200 "tokens";r=99`)
		wantBalance(t, via, get+path, `200 "tokens";r=38`)
		wantBalance(t, via, get+path, `429 "tokens";r=0`)
	}
	wantBalance(t, direct, get+"/batch", `200 "tokens";r=99`)
	wantBalance(t, direct, get+"/batch", `200 "tokens";r=98`)
	wantBalance(t, direct, get+"/part", `429 "tokens";r=0`)
	wantBalance(t, direct, "GET "+serve(t, mux), "200")
}

func TestACredentialIsCountedByItsDigestAndItsPassWorks(t *testing.T) {
	const token = "Bearer s3cret"
	client, server, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	routes := []string{"GET /users/{id}"}
	mux := http.NewServeMux()
	mux.HandleFunc("/users/{name}", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Header.Get("Authorization")) })
	url := serve(t, middleware(server, grlhttp.ServerConfig{CallerHeader: "Authorization", Routes: routes, PassKeyFile: key})(mux)) + "/users/7"
	via := transport(client, grlhttp.ClientConfig{Caller: token, CallerHeader: "Authorization", Routes: routes, PassKeyFile: key})
	if got := get(t, via, url).body; got != token {
		t.Errorf("the handler got %q", got)
	}
	client.WantCounted(schema.Digest(token) + " GET /users/{id} 1")
	server.WantCounted()
	get(t, direct, url, "Authorization", token)
	server.WantCounted(schema.Digest(token) + " GET /users/{id} 1")

	_, err := grlhttp.Transport(client.Limiter, grlhttp.ClientConfig{Service: "maps", Caller: token + "\n", CallerHeader: "Authorization"})
	if err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("a token with a line end gave: %v", err)
	}
}

func TestAServiceWithNoQuotaGathersNothing(t *testing.T) {
	h := middleware(pointtest.NewLimiter(t), grlhttp.ServerConfig{TrustedProxies: []string{"192.0.2.1"}})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/a?key=k", nil)
	r.Header.Set("X-Forwarded-For", "198.51.100.1")
	// The admission, the context that holds it, and the request that holds that.
	if n := testing.AllocsPerRun(200, func() { h.ServeHTTP(w, r) }); n > 3 {
		t.Errorf("%v allocations", n)
	}
}
