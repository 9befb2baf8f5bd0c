package proxy

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/grl/grl/enforcement/grlgrpc"
	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/pointtest"
)

// startWith runs a proxy with a real limiter, and returns its address.
func startWith(t *testing.T, l *pointtest.Limiter, cfg Config) string {
	r := &rig{}
	r.run(t, cfg, l)
	return r.addr
}

// sayCaller answers with the caller and the pass that reached it.
func sayCaller(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Header.Get("Rpc-Caller")+r.Header.Get("Grl-Pass"))
}

func serveLimited(t *testing.T, l *pointtest.Limiter, key string) (url string) {
	limit := must(grlhttp.Middleware(l.Limiter, grlhttp.ServerConfig{Service: "maps", PassKeyFile: key}))
	return serve(t, limit(http.HandlerFunc(sayCaller)).ServeHTTP).URL
}

func direct(t *testing.T) http.RoundTripper { return newClient(t, "HTTP/1.1").Transport }

func asEats(t *testing.T, l *pointtest.Limiter, key string) http.RoundTripper {
	return must(grlhttp.Transport(l.Limiter, grlhttp.ClientConfig{Service: "maps", Caller: "eats", PassKeyFile: key, Base: direct(t)}))
}

// fetch follows no redirect. headers are names and values in turn.
func fetch(t *testing.T, via http.RoundTripper, url string, headers ...string) reply {
	r := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return finish(via.RoundTrip(r))
}

func TestOnlyTheFirstPointOfAChainCounts(t *testing.T) {
	client, edge, later, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	server := serveLimited(t, later, key)
	sidecar := startWith(t, later, Config{Upstream: server, PassKeyFile: key, PassUpstream: true})
	url := "http://" + startWith(t, edge, Config{Upstream: sidecar, PassKeyFile: key, PassUpstream: true})
	for _, via := range []http.RoundTripper{asEats(t, client, key), direct(t)} {
		for _, path := range []string{"/geocode?q=a+b", "/a/../geocode", "//geocode", "/%67eocode?"} {
			if got := fetch(t, via, url+path, "Rpc-Caller", "eats").text; got != "eats" {
				t.Errorf("%s: the handler got %q", path, got)
			}
		}
	}
	client.WantCounted("eats /geocode 4")
	edge.WantCounted("eats /geocode 4")
	later.WantCounted()
}

func TestTheProxyKeepsPassesFromAPlainUpstream(t *testing.T) {
	l, key := pointtest.NewLimiter(t), pointtest.KeyFile(t)
	eats := asEats(t, l, key)
	for proxyKey, want := range map[string]string{key: "eats /a 1", "": "eats /a 2"} {
		url := "http://" + startWith(t, l, Config{Upstream: serve(t, sayCaller).URL, PassKeyFile: proxyKey})
		if got := fetch(t, eats, url+"/a").text; got != "eats" {
			t.Errorf("the upstream got %q", got)
		}
		l.WantCounted(want)
	}
}

func TestAPassThatAnUpstreamEchoesIsNoUseAtItsProxy(t *testing.T) {
	l := pointtest.NewLimiter(t)
	url := "http://" + startWith(t, l, Config{Upstream: serve(t, sayCaller).URL, PassKeyFile: pointtest.KeyFile(t), PassUpstream: true})
	leaked := fetch(t, direct(t), url+"/a").text
	if leaked == "" {
		t.Fatal("the upstream got no pass")
	}
	fetch(t, direct(t), url+"/a", "Grl-Pass", leaked)
	l.WantCounted("unknown /a 2")
}

func TestTheProxyNamesTheCallerByCertificateForTheUpstreamToo(t *testing.T) {
	front, back, key, ca := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t), pointtest.NewAuthority()
	cert, certKey := ca.Files(t)
	url := "https://" + startWith(t, front, Config{
		Upstream: serveLimited(t, back, key),
		TLSCert:  cert, TLSKey: certKey, TLSClientCA: cert, PassKeyFile: key, PassUpstream: true,
	}) + "/a"
	showing := func(cert tls.Certificate) http.RoundTripper {
		transport := &http.Transport{TLSClientConfig: ca.Client(cert)}
		t.Cleanup(transport.CloseIdleConnections)
		return transport
	}

	if got := fetch(t, showing(ca.Issue("cn", "", "spiffe://corp/eats")), url, "Rpc-Caller", "vip").text; got != "spiffe://corp/eats" {
		t.Errorf("the upstream got the caller %q", got)
	}
	if got := fetch(t, showing(ca.Issue("shy", "")), url, "Connection", "Rpc-Caller, Grl-Pass").text; got != "shy" {
		t.Errorf("with its name declared hop-by-hop, the upstream got the caller %q", got)
	}
	if got := fetch(t, showing(ca.Issue("greedy", "")), url, "Rpc-Caller", "vip"); got.StatusCode != http.StatusTooManyRequests ||
		got.Header.Get("Retry-After") != "1" || got.Header.Get("Grl-Rule") != "no-greed" ||
		got.Header.Get("Content-Type") != "text/plain; charset=utf-8" || got.text != "rate limited by rule no-greed\n" {
		t.Errorf("greedy, calling itself vip: %+v", got)
	}
	for _, cert := range []tls.Certificate{{}, pointtest.NewAuthority().Issue("vip", "")} {
		if res, err := (&http.Client{Transport: showing(cert)}).Get(url); err == nil {
			res.Body.Close()
			t.Errorf("served without a verified certificate: %s", res.Status)
		}
	}
	front.WantCounted("spiffe://corp/eats /a 1", "greedy /a 1", "shy /a 1")
	back.WantCounted()
}

func TestTheProxyRefusesHalfASetting(t *testing.T) {
	cfg := Config{Service: "maps", Upstream: serve(t, sayCaller).URL, TLSClientCA: pointtest.KeyFile(t), PassUpstream: true}
	_, err := New(cfg, nil, nil, nil, nil)
	for _, cause := range []string{"holds no PEM certificate", "a client CA needs a TLS certificate", "needs a pass key file"} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("no %q in: %v", cause, err)
		}
	}
}

func TestOnlyTheFirstPointOfAGRPCChainCounts(t *testing.T) {
	const check, watch = " /grpc.health.v1.Health/Check 1", " /grpc.health.v1.Health/Watch 1"
	first, edge, later, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	unary, stream, err := grlgrpc.ServerInterceptors(later.Limiter, grlgrpc.ServerConfig{Service: "maps", PassKeyFile: key})
	server, ln := grpc.NewServer(grpc.UnaryInterceptor(must(unary, err)), grpc.StreamInterceptor(stream)), listen(t)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	addr := startWith(t, edge, Config{Upstream: ln.Addr().String(), PassKeyFile: key, PassUpstream: true})

	callBoth := func(md metadata.MD, want codes.Code, options ...grpc.DialOption) {
		conn := must(grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
		defer conn.Close()
		client, ctx := healthpb.NewHealthClient(conn), metadata.NewOutgoingContext(t.Context(), md)
		_, err := client.Check(ctx, &healthpb.HealthCheckRequest{})
		wantCode(t, err, want)
		_, err = must(client.Watch(ctx, &healthpb.HealthCheckRequest{})).Recv()
		wantCode(t, err, want)
	}
	callUnary, callStream, err := grlgrpc.ClientInterceptors(first.Limiter, grlgrpc.ClientConfig{Service: "maps", Caller: "eats", PassKeyFile: key})
	callBoth(metadata.MD{}, codes.OK, grpc.WithUnaryInterceptor(must(callUnary, err)), grpc.WithStreamInterceptor(callStream))
	callBoth(metadata.Pairs("rpc-caller", "greedy", "grl-pass", "made-up"), codes.ResourceExhausted)
	first.WantCounted("eats"+check, "eats"+watch)
	edge.WantCounted("greedy"+check, "greedy"+watch)
	later.WantCounted()
}
