package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/pointtest"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/polltest"
)

const proxyRules = `service: maps
rules:
  - name: each
    limit: 10
    per: caller
    except: [{callers: [big, monitor]}, {procedures: [/healthz, /page, /once]}]
  - {name: big, callers: [big], limit: 20}
  - {name: files, procedures: ["/files/*"], limit: 0}
  - {name: closed, procedures: ["POST /orders"], limit: 0}
  - {name: browser, procedures: [/page], per: [address], quota: 200/min}
  - {name: once, procedures: [/once], per: [header.x-api-key], quota: 1/year}
`

// A ruledProxy is a proxy that has proxyRules.
type ruledProxy struct {
	*launched
	front, admin string
}

func launchRuled(t *testing.T, natsURL string, flags ...string) (p ruledProxy) {
	t.Helper()
	p.launched, p.front, p.admin = launchProxy(t, natsURL, flags...)
	polltest.Until(t, "the rules", func() bool { return p.admitted(t, 1, "GET /files/a") == 0 })
	return p
}

// admitted sends a request n times. headers are names and values in turn.
func (p ruledProxy) admitted(t *testing.T, n int, request string, headers ...string) (admitted int) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	for range n {
		r := pointtest.Must(http.NewRequestWithContext(t.Context(), method, p.front+path, nil))
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if res.StatusCode == http.StatusOK {
			admitted++
		} else if res.StatusCode != http.StatusTooManyRequests {
			t.Fatalf("%s: %s", request, res.Status)
		}
	}
	return admitted
}

// overload sends until the caller that header names is refused.
func (p ruledProxy) overload(t *testing.T, header, caller string) {
	t.Helper()
	polltest.Until(t, "a refusal", func() bool { return p.admitted(t, 20, "GET /a", header, caller) < 20 })
}

func TestProxyUnderAControlPlane(t *testing.T) {
	t.Parallel()
	plane := launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, proxyRules))
	url := plane.stderr.Addr(t, "nats")
	p := launchRuled(t, url, "--route=POST /orders", "--trusted-proxies=10.0.0.0/8, 127.0.0.1")

	t.Run("a default has overrides and exemptions", func(t *testing.T) {
		for caller, limit := range map[string]int{"small": 10, "other": 10, "big": 20} {
			began := time.Now()
			got := p.admitted(t, 60, "GET /a", "Rpc-Caller", caller)
			if most := float64(limit)*(1+time.Since(began).Seconds()) + 1; got < limit || float64(got) > most {
				t.Errorf("%s got %d, want %d to %.0f", caller, got, limit, most)
			}
		}
		if got := p.admitted(t, 60, "GET /a", "Rpc-Caller", "monitor") + p.admitted(t, 60, "GET /healthz", "Rpc-Caller", "small"); got != 120 {
			t.Errorf("%d of 120 exempt requests were admitted", got)
		}
	})

	t.Run("a quota admits bursts", func(t *testing.T) {
		for range 3 {
			if got := p.admitted(t, 40, "GET /page", "X-Forwarded-For", "192.0.2.1"); got != 40 {
				t.Errorf("%d of a burst of 40 were admitted", got)
			}
		}
		polltest.Until(t, "the quota to run out", func() bool { return p.admitted(t, 100, "GET /page", "X-Forwarded-For", "192.0.2.1") < 100 })
		if p.admitted(t, 1, "GET /page", "X-Forwarded-For", "192.0.2.2") != 1 {
			t.Error("another address was refused")
		}
	})

	t.Run("a block holds for a folder and for a method", func(t *testing.T) {
		for request, want := range map[string]int{"GET /files/": 0, "GET /files": 0, "GET /filesystem": 1, "POST /orders/": 0, "GET /orders": 1} {
			if got := p.admitted(t, 1, request, "Rpc-Caller", "monitor"); got != want {
				t.Errorf("%s: %d admitted, want %d", request, got, want)
			}
		}
	})

	t.Run("a client that hangs up is still judged by the shared count", func(t *testing.T) {
		limiter := pointtest.Must(enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Logger: slog.New(slog.DiscardHandler)}))
		defer limiter.Close()
		h := pointtest.Must(grlhttp.Middleware(limiter, grlhttp.ServerConfig{Service: "maps"}))(http.NotFoundHandler())
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		// A busy machine may miss a call's deadline, so each try has a new key.
		tries := 0
		polltest.Until(t, "a refusal of a key that another process used up", func() bool {
			tries++
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodGet, "/once", nil)
			r.Header.Set("X-Api-Key", fmt.Sprint(tries))
			p.admitted(t, 1, "GET /once", "X-Api-Key", fmt.Sprint(tries))
			h.ServeHTTP(w, r)
			return w.Code == http.StatusTooManyRequests
		})
	})

	for _, header := range []string{"Authorization", "X-Client"} {
		t.Run("long values of "+header+" are told apart", func(t *testing.T) {
			p, stem := launchRuled(t, url, "--caller-header", header), strings.Repeat("x", 154)
			for range 8 {
				p.overload(t, header, stem+"heavy")
				if p.admitted(t, 1, "GET /a", header, stem+"light") != 1 {
					t.Error("the light caller was refused")
				}
			}
		})
	}

	t.Run("only the digest of a credential leaves", func(t *testing.T) {
		const token = "Bearer s3cret"
		nc := pointtest.Must(nats.Connect(url))
		defer nc.Close()
		var carried sync.Map // the kinds of message that had the digest
		var published apptest.Output
		pointtest.Must(nc.Subscribe(">", func(m *nats.Msg) {
			_, _ = fmt.Fprintln(&published, m.Subject, m.Header, string(m.Data))
			if kind := strings.Split(m.Subject, "."); len(kind) > 1 && strings.Contains(string(m.Data), schema.Digest(token)) {
				carried.Store(kind[1], true)
			}
		}))
		p := launchRuled(t, url, "--caller-header=Authorization", "--log-level=debug")
		p.admitted(t, 2, "GET /once", "X-Api-Key", "s3cret")
		for _, kind := range []string{"counts", "totals", "ratios", "archive"} {
			polltest.Until(t, "the digest in "+kind, func() bool {
				p.overload(t, "Authorization", token)
				_, seen := carried.Load(kind)
				return seen
			})
		}
		_, metrics := apptest.Get(t, p.admin+"/metrics")
		if !strings.Contains(metrics, `caller="`+schema.Digest(token)+`"`) {
			t.Error("the metrics lack the digest")
		}
		for where, text := range map[string]string{"/metrics": metrics, "NATS": published.String(), "the logs": p.stderr.String() + plane.stderr.String()} {
			if strings.Contains(text, "s3cret") {
				t.Errorf("the secret is in %s", where)
			}
		}
	})
}
