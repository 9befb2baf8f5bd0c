package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestADeadUpstreamIsCountedEachTimeAndLoggedOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		o := serve(t, sayProtocol)
		p := start(t, Config{Upstream: o.URL})
		o.Close()
		for range 20 {
			if res := get(client, p.url); res.StatusCode != http.StatusBadGateway || res.text != "the upstream is unreachable\n" {
				t.Fatalf("got %s: %s", res.Status, res.text)
			}
		}
		p.wantFailures(t, map[reason]float64{unreachable: 20})
		if _, logs := p.seen(); len(logs) != 1 || !strings.Contains(logs[0], o.Listener.Addr().String()) {
			t.Errorf("logged %q", logs)
		}
		if err := p.Ready(); err != nil {
			t.Errorf("not ready: %v", err)
		}
	})
}

func TestASilentUpstreamTimesOut(t *testing.T) {
	o := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, withH2C)
	for _, http2 := range []bool{false, true} {
		p := start(t, Config{Upstream: o.URL, UpstreamHTTP2: http2, ResponseTimeout: 20 * time.Millisecond})
		if res := get(newClient(t, "HTTP/1.1"), p.url); res.StatusCode != http.StatusGatewayTimeout {
			t.Errorf("got %s", res.Status)
		}
		p.wantFailures(t, map[reason]float64{timedOut: 1})
	}
}

func TestAnUpstreamThatBreaksOffIsNotTakenForSuccess(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/late" {
				fmt.Fprint(w, "part")
				_ = http.NewResponseController(w).Flush()
			}
			panic(http.ErrAbortHandler)
		})
		p := start(t, Config{Upstream: o.URL})
		res, err := client.Get(p.url + "/late")
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if body, err := io.ReadAll(res.Body); err == nil {
			t.Errorf("%q looked whole", body)
		}
		if res := get(client, p.url+"/early"); res.StatusCode != http.StatusBadGateway {
			t.Errorf("got %s", res.Status)
		}
		p.wantFailures(t, map[reason]float64{cutShort: 1, badResponse: 1})
	})
}

func TestAClientThatLeavesCancelsTheUpstreamWithoutBlame(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	cancelled := make(chan struct{})
	o := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		leave()
		<-r.Context().Done()
		close(cancelled)
	})
	p := start(t, Config{Upstream: o.URL, DrainTimeout: patience})
	if res, err := newClient(t, "HTTP/1.1").Do(must(http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil))); err == nil {
		res.Body.Close()
		t.Errorf("got %s", res.Status)
	}
	await(t, cancelled)
	p.stop()
	await(t, p.stopped)
	p.wantFailures(t, nil)
}

func TestBadConfigIsRefusedWithItsCause(t *testing.T) {
	ln := listen(t)
	own := ln.Addr().String()
	good := serve(t, sayProtocol).URL
	for cause, spoil := range map[string]func(*Config){
		`service ""`:              func(c *Config) { c.Service = "" },
		"1 to 128 bytes":          func(c *Config) { c.Service = strings.Repeat("s", 129) },
		"want http://host:port":   func(c *Config) { c.Upstream = strings.Replace(good, "http", "ftp", 1) },
		"give no path":            func(c *Config) { c.Upstream += "/api" },
		"me:xxxxx@":               func(c *Config) { c.Upstream = strings.Replace(good, "//", "//me:secret@", 1) },
		own + " is the proxy's":   func(c *Config) { c.Upstream = own },
		"own address":             func(c *Config) { c.Upstream = strings.Replace(own, "127.0.0.1", "localhost", 1) },
		"a certificate and a key": func(c *Config) { c.TLSKey = "proxy.go" },
		`certificate "proxy.go"`:  func(c *Config) { c.TLSCert, c.TLSKey = "proxy.go", "proxy.go" },
		"no PEM certificate":      func(c *Config) { c.UpstreamCA = "proxy.go" },
		"needs an https upstream": func(c *Config) { c.UpstreamCA = "proxy.go" },
		"cannot be negative":      func(c *Config) { c.DrainDelay = -1 },
		`route "/users/:id"`:      func(c *Config) { c.Naming.Routes = []string{"/users/:id"} },
	} {
		cfg := Config{Service: "maps", Upstream: good}
		spoil(&cfg)
		if _, err := New(cfg, ln, nil, slog.Default(), prometheus.NewRegistry()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
