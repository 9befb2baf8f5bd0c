package grlhttp_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/pointtest"
)

// echo answers with the caller and the pass that reached it.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Header.Get("Rpc-Caller")+r.Header.Get("Grl-Pass"))
})

type answer struct {
	status                              int
	retryAfter, rule, contentType, body string
}

var refused = answer{429, "1", "no-greed", "text/plain; charset=utf-8", "rate limited by rule no-greed\n"}

func middleware(l *pointtest.Limiter, cfg grlhttp.ServerConfig) func(http.Handler) http.Handler {
	cfg.Service = "maps"
	return pointtest.Must(grlhttp.Middleware(l.Limiter, cfg))
}

func serve(t *testing.T, h http.Handler) string {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

// get follows no redirect. headers are names and values in turn.
func get(t *testing.T, via http.RoundTripper, url string, headers ...string) answer {
	t.Helper()
	r := pointtest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	res, err := via.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	h := res.Header
	return answer{res.StatusCode, h.Get("Retry-After"), h.Get("Grl-Rule"), h.Get("Content-Type"), string(pointtest.Must(io.ReadAll(res.Body)))}
}

var direct = http.DefaultTransport

func TestTheProcedureIsThePatternWhereverTheMiddlewareStands(t *testing.T) {
	l := pointtest.NewLimiter(t)
	limit := middleware(l, grlhttp.ServerConfig{Routes: []string{"/orders/{id}"}})
	newMux := func(h http.Handler) *http.ServeMux {
		mux, admin := http.NewServeMux(), http.NewServeMux()
		for _, pattern := range []string{"GET /users/{id}", "/static/", "/{$}", "/"} {
			mux.Handle(pattern, h)
		}
		admin.Handle("/admin/jobs/{job}", h)
		mux.Handle("/admin/", admin)
		return mux
	}
	for _, h := range []http.Handler{limit(newMux(echo)), newMux(limit(echo)), limit(newMux(limit(echo)))} {
		url := serve(t, h)
		for path, want := range map[string]string{
			"/users/7?q=1":  "/users/{id}",
			"/users/..%2Fx": "/users/{id}",
			"/%75sers/7":    "/users/{id}",
			"/static/a/b":   "/static/{rest...}",
			"/admin/jobs/9": "/admin/jobs/{job}",
			"/":             "/",
			"/orders/3":     "/orders/{id}",
			"/other/":       "/other",
		} {
			if got := get(t, direct, url+path, "Rpc-Caller", "eats"); got.body != "eats" {
				t.Errorf("%s: %+v", path, got)
			}
			l.WantCounted("eats " + want + " 1")
		}
	}
}

func TestNoSpellingOfAPathEvadesItsRule(t *testing.T) {
	l := pointtest.NewLimiter(t)
	limit := middleware(l, grlhttp.ServerConfig{})
	sent := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) })
	mux := http.NewServeMux()
	mux.Handle("/geocode", echo)
	plain, muxed := serve(t, limit(sent)), serve(t, limit(mux))
	for _, path := range []string{"/geocode", "/a/../geocode", "//geocode", "/%67eocode", "/geocode/", "/a/%2e%2e/geocode", "/geocode;x=1"} {
		if got := get(t, direct, plain+path).body; got != path {
			t.Errorf("%s reached the handler as %s", path, got)
		}
		get(t, direct, muxed+path)
		l.WantCounted("unknown /geocode 2")
	}
}

func TestADropGetsTheRefusalAndCostsCount(t *testing.T) {
	l := pointtest.NewLimiter(t)
	url := serve(t, middleware(l, grlhttp.ServerConfig{
		CallerHeader: "x-app",
		Cost:         func(r *http.Request) uint32 { return uint32(len(r.URL.Query()["id"])) },
	})(echo))
	if got := get(t, direct, url+"/a", "X-App", "greedy"); got != refused {
		t.Errorf("got %+v", got)
	}
	get(t, direct, url+"/a?id=1&id=2&id=3", "X-App", "eats", "Rpc-Caller", "greedy")
	l.WantCounted("greedy /a 1", "eats /a 3")
}

func TestOnlyAVerifiedCertificateNamesTheCaller(t *testing.T) {
	l, ca := pointtest.NewLimiter(t), pointtest.NewAuthority()
	h := middleware(l, grlhttp.ServerConfig{CallerFromCertificate: true})(echo)
	for _, c := range []struct {
		auth tls.ClientAuthType
		cert tls.Certificate
		want string
	}{
		{tls.VerifyClientCertIfGiven, ca.Issue("cn", "eats.example", "urn:x", "spiffe://corp/eats"), "spiffe://corp/eats"},
		{tls.VerifyClientCertIfGiven, ca.Issue("cn", "eats.example", "urn:x"), "eats.example"},
		{tls.VerifyClientCertIfGiven, ca.Issue("cn", ""), "cn"},
		{tls.VerifyClientCertIfGiven, tls.Certificate{}, "unknown"},
		{tls.RequireAnyClientCert, pointtest.NewAuthority().Issue("vip", ""), "unknown"},
	} {
		s := httptest.NewUnstartedServer(h)
		s.TLS = ca.Server(c.auth)
		s.StartTLS()
		get(t, &http.Transport{TLSClientConfig: ca.Client(c.cert)}, s.URL+"/a", "Rpc-Caller", "vip")
		s.Close()
		l.WantCounted(c.want + " /a 1")
	}
	get(t, direct, serve(t, h)+"/a", "Rpc-Caller", "vip")
	l.WantCounted("unknown /a 1")
}

func TestTwoMiddlewaresInAProcessCountOnce(t *testing.T) {
	l := pointtest.NewLimiter(t)
	outer, inner := middleware(l, grlhttp.ServerConfig{}), middleware(l, grlhttp.ServerConfig{})
	get(t, direct, serve(t, outer(http.StripPrefix("/v1", inner(echo))))+"/v1/a")
	l.WantCounted("unknown /v1/a 1")

	otherService := pointtest.Must(grlhttp.Middleware(l.Limiter, grlhttp.ServerConfig{Service: "edge"}))
	otherCaller := middleware(l, grlhttp.ServerConfig{CallerHeader: "X-Claimed"})
	for _, outer := range []func(http.Handler) http.Handler{otherService, otherCaller} {
		if got := get(t, direct, serve(t, outer(inner(echo))), "Rpc-Caller", "greedy"); got != refused {
			t.Errorf("a decision on another service or caller was taken for this one: %+v", got)
		}
	}
}

func TestEachPartOfABatchIsARequest(t *testing.T) {
	l := pointtest.NewLimiter(t)
	mux := http.NewServeMux()
	limited := middleware(l, grlhttp.ServerConfig{})(mux)
	mux.Handle("/part", echo)
	mux.HandleFunc("/batch", func(w http.ResponseWriter, r *http.Request) {
		for range 2 {
			limited.ServeHTTP(w, pointtest.Must(http.NewRequestWithContext(r.Context(), http.MethodGet, "/part", nil)))
		}
	})
	get(t, direct, serve(t, limited)+"/batch")
	l.WantCounted("unknown /batch 1", "unknown /part 2")
}

func TestOuterMiddlewareStillSeesThePattern(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", echo)
	r := httptest.NewRequest(http.MethodGet, "/users/7", nil)
	middleware(pointtest.NewLimiter(t), grlhttp.ServerConfig{})(mux).ServeHTTP(httptest.NewRecorder(), r)
	if r.Pattern != "GET /users/{id}" {
		t.Errorf("pattern %q", r.Pattern)
	}
}

func TestBadSettingsAreRefusedTogether(t *testing.T) {
	_, server := grlhttp.Middleware(nil, grlhttp.ServerConfig{
		CallerHeader: "X App", CallerFromCertificate: true, Routes: []string{"/users/:id"}, PassKeyFile: t.TempDir(),
	})
	_, client := grlhttp.Transport(nil, grlhttp.ClientConfig{Service: "maps", Caller: "eats\r\n"})
	for err, causes := range map[error][]string{
		server: {`service ""`, "not a header name", "not both", "write a wildcard", "pass key file", "limiter is nil"},
		client: {`caller "eats\r\n"`},
	} {
		for _, cause := range causes {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("no %q in: %v", cause, err)
			}
		}
	}
}

func TestAnUploadLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	wantFiles := func(want int) {
		if files, err := os.ReadDir(dir); err != nil || len(files) != want {
			t.Errorf("%d files, want %d: %v", len(files), want, err)
		}
	}
	server := httptest.NewServer(middleware(pointtest.NewLimiter(t), grlhttp.ServerConfig{})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(1) // a failure would leave no file
		wantFiles(1)
	})))
	const body = "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\nsome bytes\r\n--b--\r\n"
	if res, err := server.Client().Post(server.URL, "multipart/form-data; boundary=b", strings.NewReader(body)); err != nil {
		t.Error(err)
	} else {
		res.Body.Close()
	}
	server.Close()
	wantFiles(0)
}
