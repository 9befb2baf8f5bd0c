//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/streams/polltest"
)

// A frontProgram is a proxy that asks grl gateway by forward-auth.
type frontProgram struct {
	name    string   // of the program, and of its folder in deploy
	service string   // as its config has it
	args    []string // with DIR for the config's folder
	// respelled holds the targets that the program cannot pass on as they came.
	respelled map[string]string
}

var frontPrograms = []frontProgram{
	// With no master, no worker outlives a kill. Run as root, nginx wants a group
	// named as its user, and Debian has no group "nobody".
	{"nginx", "maps", []string{"-p", "DIR", "-e", "stderr", "-c", "nginx.conf", "-g", "master_process off; user daemon;"}, nil},
	{"traefik", "places", []string{"--configFile", "DIR/traefik.yaml"}, map[string]string{"/%67eocode": "/geocode"}},
	{"caddy", "tiles", []string{"run", "--config", "DIR/Caddyfile"}, nil},
}

const (
	// At three times this limit, 5% of the window's sum is 3.5 standard deviations.
	frontLimit  = 125
	frontWindow = 27 // seconds

	frontRules = `
service: %s
rules:
  - {name: capacity, callers: [eats], procedures: [/geocode], limit: %d}
  - {name: blocked, callers: [banned], procedures: [/geocode], limit: 0}
---`
)

var geocodeSpellings = []string{"/geocode", "/a/../geocode", "//geocode", "/%67eocode", "/geocode?status=403&q=a%20b"}

// Not parallel: at two or three hops a request, this load takes about a core.
func TestForwardAuth(t *testing.T) {
	statistical(t)
	var rules string
	for _, program := range frontPrograms {
		rules += fmt.Sprintf(frontRules, program.service, frontLimit)
	}
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, rules))
	// Each program runs twice, once with each gateway.
	var gateways []*process
	var fronts []front
	for range 2 {
		gateway := f.role("gateway", "--zone", "us/a", "--grpc-listen", freeAddr(t))
		gateway.waitReady()
		gateways = append(gateways, gateway)
		for _, program := range frontPrograms {
			fronts = append(fronts, program.start(t, gateway.admin))
		}
	}
	each := func(name string, check func(front, *testing.T)) {
		var wg sync.WaitGroup
		for _, fr := range fronts {
			wg.Go(func() { t.Run(name+"/"+fr.name, func(t *testing.T) { check(fr, t) }) })
		}
		wg.Wait()
	}
	sendToAll := func(caller string, rate float64) *traffic {
		var streams []load.Stream
		for _, fr := range fronts {
			streams = append(streams, stream(fr.name, proxy{url: fr.url}, caller, rate, "/geocode"))
		}
		return send(t, streams...)
	}

	for _, fr := range fronts {
		fr.waitBlocking(t)
	}
	each("a drop is 429 however it is asked for", front.wantDrops)
	each("the upstream gets the request", front.wantRequestsUnchanged)
	each("the upstream's errors stand", front.wantUpstreamErrors)

	report := sendToAll("eats", 3*frontLimit/2.0).stopAt(warmUp + frontWindow)
	for _, program := range frontPrograms {
		wantAdmitted(t, program.name, report.Series(program.name), warmUp, warmUp+frontWindow, frontLimit)
	}

	// This caller is blocked, so whatever passes has failed open.
	tr := sendToAll("banned", 20)
	tr.runUntil(1)
	gateways[0].kill()
	gateways[1].freeze()
	outage := secondAfter(tr.now())
	report = tr.stopAt(outage + 1)
	for i, s := range report.Streams {
		what := s.Name + ", gateway " + []string{"killed", "frozen"}[i/len(frontPrograms)]
		if s.Seconds[0].Dropped == 0 {
			t.Errorf("%s: no drops before the outage\n%s", what, s.Seconds)
		}
		wantNoDrops(t, what, s.Seconds[outage:])
		t.Logf("%s: median latency %v", what, s.Seconds[outage].Latency.Quantile(0.5).Round(time.Microsecond))
	}
	each("with no gateway, the upstream gets the request", front.wantRequestsUnchanged)
	each("with no gateway, the upstream's errors stand", front.wantUpstreamErrors)

	gateways[0].start()
	gateways[1].thaw()
	for _, fr := range fronts {
		fr.waitBlocking(t)
	}
}

// A front is a running frontProgram.
type front struct {
	frontProgram
	url      string
	upstream *echoUpstream
}

// start runs the program on its config from deploy, with other ports and folders.
func (p frontProgram) start(t *testing.T, gateway string) front {
	t.Helper()
	dir, listen, upstream := t.TempDir(), freeAddr(t), newEchoUpstream(t)
	port := func(addr string) string { return addr[strings.LastIndex(addr, ":"):] }
	local := strings.NewReplacer(
		":10000", port(listen), ":10001", port(freeAddr(t)), ":8427", port(gateway), ":8080", port(upstream.URL),
		"routes.yaml", filepath.Join(dir, "routes.yaml"),
	)
	files, err := filepath.Glob(filepath.Join("..", "..", "deploy", p.name, "*"))
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		writeFile(t, filepath.Join(dir, filepath.Base(file)), local.Replace(string(text)))
	}
	// Caddy keeps state under these.
	args := []string{"XDG_DATA_HOME=" + dir, "XDG_CONFIG_HOME=" + dir, p.name}
	for _, arg := range p.args {
		args = append(args, strings.Replace(arg, "DIR", dir, 1))
	}
	startProgram(t, "env", "", args...)
	return front{p, "http://" + listen, upstream}
}

// An echoUpstream describes each request in its answer. It fails on demand, at
// /fail/<status> and /hang-up.
type echoUpstream struct {
	*httptest.Server
	posts atomic.Int64
}

func newEchoUpstream(t *testing.T) *echoUpstream {
	u := new(echoUpstream)
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			u.posts.Add(1)
		}
		body, _ := io.ReadAll(r.Body) // a short body shows in the echo
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/fail/%d", &status); err == nil {
			w.WriteHeader(status)
		} else if r.URL.Path == "/hang-up" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, echoOf(r.Method, r.Host, r.RequestURI, r.Header, string(body)))
	}))
	t.Cleanup(u.Close)
	return u
}

func echoOf(method, host, target string, h http.Header, body string) string {
	return fmt.Sprintln(method, host, target, h["Rpc-Caller"], h["Authorization"], body)
}

const frontHost, frontBody = "service.example", `{"address": "1 Main St"}`

type frontAnswer struct {
	status int
	header http.Header
	body   string
}

// post sends a target exactly as it is spelled.
func (fr front) post(target string, h http.Header) (frontAnswer, error) {
	req, err := http.NewRequest(http.MethodPost, fr.url+target, strings.NewReader(frontBody))
	if err != nil {
		return frontAnswer{}, err
	}
	req.Host, req.Header = frontHost, h
	resp, err := adminClient.Do(req)
	if err != nil {
		return frontAnswer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return frontAnswer{resp.StatusCode, resp.Header, string(body)}, err
}

// waitBlocking waits until the program is up and its gateway has the ratios.
func (fr front) waitBlocking(t *testing.T) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		got, err := fr.post("/geocode", http.Header{"Rpc-Caller": {"banned"}})
		if err == nil && got.status != http.StatusTooManyRequests {
			return fmt.Errorf("%s: a blocked caller got %+v", fr.name, got)
		}
		return err
	})
}

func (fr front) wantDrops(t *testing.T) {
	before := fr.upstream.posts.Load()
	for _, target := range geocodeSpellings {
		for _, h := range []http.Header{
			{},
			{"X-Forwarded-Uri": {"/free"}},
			{"Connection": {"X-Forwarded-Uri"}},
			{"Content-Type": {"application/grpc"}},
		} {
			h.Set("Rpc-Caller", "banned")
			got, err := fr.post(target, h)
			must(t, err)
			if got.status != http.StatusTooManyRequests || got.header.Get("Retry-After") != "1" ||
				got.header.Get("Grl-Rule") != "blocked" || got.body != "rate limited by rule blocked\n" {
				t.Errorf("%s with %v: got %+v, want a refusal by the rule blocked", target, h, got)
			}
		}
	}
	if n := fr.upstream.posts.Load() - before; n > 0 {
		t.Errorf(noExcuse+"%d dropped requests reached the upstream", n)
	}
}

func (fr front) wantRequestsUnchanged(t *testing.T) {
	h := http.Header{"Rpc-Caller": {"rides"}, "Authorization": {"Bearer example"}}
	for _, target := range geocodeSpellings {
		got, err := fr.post(target, h)
		must(t, err)
		if respelled, ok := fr.respelled[target]; ok {
			target = respelled
		}
		if want := echoOf(http.MethodPost, frontHost, target, h, frontBody); got.status != http.StatusOK || got.body != want {
			t.Errorf("got %d %q, want 200 %q", got.status, got.body, want)
		}
	}
}

func (fr front) wantUpstreamErrors(t *testing.T) {
	for target, want := range map[string]int{"/fail/403": 403, "/fail/500": 500, "/fail/503": 503, "/hang-up": 502} {
		before := fr.upstream.posts.Load()
		got, err := fr.post(target, http.Header{})
		must(t, err)
		if got.status != want || (target != "/hang-up" && !strings.Contains(got.body, target)) {
			t.Errorf("%s: got %+v, want the upstream's %d", target, got, want)
		}
		if n := fr.upstream.posts.Load() - before; n != 1 {
			t.Errorf("%s reached the upstream %d times", target, n)
		}
	}
}
