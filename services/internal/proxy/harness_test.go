package proxy

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds waits that succeed at once unless the proxy is broken.
const patience = 10 * time.Second

type deciderFunc func(enforcement.Request) enforcement.Decision

// limiter has no quotas, so nothing else of it is called.
func (f deciderFunc) limiter() httprpc.Limiter { return decider{decide: f} }

type decider struct {
	httprpc.Limiter
	decide deciderFunc
}

func (decider) QuotaAttributes(string) map[string]bool { return nil }

func (d decider) Check(_ context.Context, r enforcement.Request, _ enforcement.Attributes) enforcement.Answer {
	return enforcement.Answer{Decision: d.decide(r), RetryAfter: time.Second}
}

// A rig is a running proxy whose limiter drops the caller "greedy".
type rig struct {
	*Proxy
	addr, url string
	stop      context.CancelFunc
	stopped   chan struct{}
	metrics   *prometheus.Registry

	mu    sync.Mutex
	asked []enforcement.Request
	logs  []string
}

func start(tb testing.TB, cfg Config) *rig {
	tb.Helper()
	r := &rig{}
	r.run(tb, cfg, deciderFunc(func(req enforcement.Request) enforcement.Decision {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.asked = append(r.asked, req)
		return enforcement.Decision{Allowed: req.Caller != "greedy", Rule: "no-greed"}
	}).limiter())
	return r
}

func (r *rig) run(tb testing.TB, cfg Config, limiter httprpc.Limiter) {
	tb.Helper()
	ln := listen(tb)
	cfg.Service, r.metrics = "maps", prometheus.NewRegistry()
	r.Proxy = must(New(cfg, ln, limiter, slog.New(slog.NewTextHandler(r, nil)), r.metrics))
	r.addr, r.url, r.stopped = ln.Addr().String(), "http://"+ln.Addr().String(), make(chan struct{})
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	go func() {
		defer close(r.stopped)
		if err := r.Run(ctx); err != nil {
			tb.Error(err)
		}
	}()
	tb.Cleanup(func() {
		stop()
		await(tb, r.stopped)
	})
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs = append(r.logs, string(line))
	return len(line), nil
}

func (r *rig) seen() (asked []enforcement.Request, logs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.asked), slices.Clone(r.logs)
}

// wantFailures checks the error metric; a reason left out must be zero.
func (r *rig) wantFailures(t *testing.T, want map[reason]float64) {
	t.Helper()
	for _, m := range must(r.metrics.Gather())[0].GetMetric() {
		why := reason(m.GetLabel()[0].GetValue())
		if got := m.GetCounter().GetValue(); got != want[why] {
			t.Errorf("%v failures counted as %s, want %v", got, why, want[why])
		}
	}
}

// must is for set-up that cannot fail unless the machine is broken.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func await[T any](tb testing.TB, c <-chan T) T {
	tb.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		tb.Fatal("timed out")
		panic("unreachable")
	}
}

func listen(tb testing.TB) net.Listener {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	tb.Cleanup(func() { _ = ln.Close() })
	return ln
}

// An origin is an upstream that speaks HTTP/1.1 only, unless told otherwise.
type origin struct {
	*httptest.Server
	connections atomic.Int64
}

func serve(tb testing.TB, handler http.HandlerFunc, options ...func(*httptest.Server)) *origin {
	o := &origin{Server: httptest.NewUnstartedServer(handler)}
	o.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			o.connections.Add(1)
		}
	}
	for _, option := range options {
		option(o.Server)
	}
	if o.EnableHTTP2 {
		o.StartTLS()
	} else {
		o.Start()
	}
	tb.Cleanup(o.Close)
	return o
}

func withTLS(s *httptest.Server) { s.EnableHTTP2 = true }

func withH2C(s *httptest.Server) {
	s.Config.Protocols = protocols("HTTP/2.0")
	s.Config.Protocols.SetHTTP1(true)
}

// pemFiles saves the self-signed certificate of o, which is valid for loopback.
func pemFiles(t *testing.T, o *origin) (cert, key string) {
	save := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	return save("CERTIFICATE", o.Certificate().Raw), save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(o.TLS.Certificates[0].PrivateKey)))
}

func protocols(proto string) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(proto == "HTTP/1.1")
	p.SetHTTP2(proto == "HTTP/2.0")
	p.SetUnencryptedHTTP2(proto == "HTTP/2.0")
	return &p
}

func newClient(tb testing.TB, proto string) *http.Client {
	transport := &http.Transport{Protocols: protocols(proto), MaxIdleConnsPerHost: 256}
	tb.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// eachProtocol runs test with a client of each cleartext protocol.
func eachProtocol(t *testing.T, test func(*testing.T, *http.Client)) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) { test(t, newClient(t, proto)) })
	}
}

// A reply is a response that has been read to its end.
type reply struct {
	http.Response
	text string
}

func finish(res *http.Response, err error) reply {
	defer must(res, err).Body.Close()
	text := must(io.ReadAll(res.Body))
	return reply{*res, string(text)}
}

func get(client *http.Client, url string) reply { return finish(client.Get(url)) }

// A wire is one HTTP/1.1 connection, for requests that a client would respell.
type wire struct {
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, addr string) wire {
	conn := must(net.Dial("tcp", addr))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return wire{conn, bufio.NewReader(conn)}
}

func (w wire) send(request string) reply {
	must(io.WriteString(w, request))
	return finish(http.ReadResponse(w.in, nil))
}
