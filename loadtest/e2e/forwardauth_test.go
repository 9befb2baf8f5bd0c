//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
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
  - {name: logins, procedures: [/login], match: {method: POST, host: service.example}, per: [address, header.x-run], quota: 2/year}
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
	each("a quota goes by what the client cannot choose", front.wantQuotaHeld)
	each("Case 30, odd requests are named as the proxy names them", front.wantOddRequestsNamed)
	each("Case 31, a large body is served", front.wantLargeBodyServed)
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

func TestTheHTTPChecksExampleRuns(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "guides", "http-check.md"))
	must(t, err)
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		code, _, _ := strings.Cut(rest, "```")
		return code
	}
	// The test must not straddle the end of a window.
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, strings.ReplaceAll(block("yaml"), "/day", "/year")))
	gateway := f.role("gateway", "--zone", "us/a", "--grpc-listen", freeAddr(t), "--service", "chat")
	gateway.waitReady()
	polltest.Until(t, "the rules", func() bool { return gateway.metric("grl_failing_open", nil) == 0 })
	got := output(t, command(t, "python3", "-c", strings.ReplaceAll(block("python"), "127.0.0.1:8427", gateway.admin)))
	if want := block("text"); got != want || want == "" {
		t.Errorf("got\n%s\nwant\n%s", got, want)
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
		"auth_request /", "client_max_body_size 50m; auth_request /",
		"routes.yaml", filepath.Join(dir, "routes.yaml"),
	)
	files, err := filepath.Glob(filepath.Join("..", "..", "deploy", p.name, "*"))
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		writeFile(t, filepath.Join(dir, filepath.Base(file)), local.Replace(string(text)))
	}
	for _, folder := range []string{dir, filepath.Dir(dir)} {
		must(t, os.Chmod(folder, 0o755)) // for nginx's user, who keeps large bodies there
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

// raw sends a request's head as it is written, from an address of loopback.
func (fr front) raw(t *testing.T, from, body string, head ...string) frontAnswer {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.DialContext(t.Context(), "tcp", strings.TrimPrefix(fr.url, "http://"))
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(conn, "%s\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", strings.Join(head, "\r\n"), frontHost, len(body), body)
	must(t, err)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer resp.Body.Close()
	echo, err := io.ReadAll(resp.Body)
	must(t, err)
	return frontAnswer{resp.StatusCode, resp.Header, string(echo)}
}

func (fr front) wantQuotaHeld(t *testing.T) {
	login := func(from, method, pose string) frontAnswer {
		return fr.raw(t, from, "", method+" /login?address=x HTTP/1.1", "X-Run: "+fr.url,
			"X-Forwarded-For: "+pose, "X-Forwarded-Method: GET", "X-Forwarded-Host: "+pose, "Connection: X-Forwarded-For, X-Forwarded-Method")
	}
	for i, left := range []string{"1", "0"} {
		got := login("127.0.0.2", "POST", fmt.Sprint("192.0.2.", i))
		// Traefik cannot pass a check's headers to the client, unless it refuses.
		if relayed := strings.HasPrefix(got.header.Get("RateLimit"), `"logins";r=`+left); got.status != http.StatusOK || relayed != (fr.name != "traefik") {
			t.Errorf("login %d: got %+v", i+1, got)
		}
	}
	got := login("127.0.0.2", "POST", "192.0.2.9")
	if got.status != http.StatusTooManyRequests || !strings.HasPrefix(got.header.Get("RateLimit-Policy"), `"logins";q=2;`) ||
		got.header.Get("RateLimit") != `"logins";r=0;t=`+got.header.Get("Retry-After") {
		t.Errorf("login 3: got %+v, want a refusal until the year ends", got)
	}
	if got := login("127.0.0.3", "POST", "127.0.0.2"); got.status != http.StatusOK {
		t.Errorf("another address: got %+v", got)
	}
	if got := login("127.0.0.2", "GET", "192.0.2.9"); got.status != http.StatusOK || got.header["Ratelimit"] != nil {
		t.Errorf("another method: got %+v", got)
	}
}

func (fr front) wantOddRequestsNamed(t *testing.T) {
	for _, head := range [][]string{
		{"GET http://" + frontHost + "/geocode HTTP/1.1", "Rpc-Caller: banned"},
		{"GET /geocode HTTP/1.1", "Rpc-Caller: banned", "Rpc-Caller: banned"},
		{"GET /geocode HTTP/1.1", "Rpc-Caller: banned", "Rpc-Caller: rides"},
	} {
		if got := fr.raw(t, "127.0.0.1", "", head...); got.header.Get("Grl-Rule") != "blocked" {
			t.Errorf("%q: got %+v, want a refusal by the rule blocked", head, got)
		}
	}
}

func (fr front) wantLargeBodyServed(t *testing.T) {
	body := strings.Repeat("x", 2<<20)
	if got := fr.raw(t, "127.0.0.1", body, "POST /upload HTTP/1.1"); got.status != http.StatusOK || !strings.Contains(got.body, body) {
		t.Errorf("got %d and %d bytes", got.status, len(got.body))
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
