package grlhttp_test

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/internal/pointtest"
	"github.com/grl/grl/services/proxy"
)

func startProxy(t *testing.T, l *pointtest.Limiter, cfg proxy.Config) (addr string) {
	cfg.Service = "maps"
	ln := pointtest.Must(net.Listen("tcp", "127.0.0.1:0"))
	p := pointtest.Must(proxy.New(cfg, ln, l, slog.New(slog.DiscardHandler), prometheus.NewRegistry()))
	go func() { _ = p.Run(t.Context()) }()
	return ln.Addr().String()
}

func TestOnlyTheFirstPointOfAChainCounts(t *testing.T) {
	client, edge, later, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	server := serve(t, middleware(later, grlhttp.ServerConfig{PassKeyFile: key})(echo))
	sidecar := startProxy(t, later, proxy.Config{Upstream: server, PassKeyFile: key, PassUpstream: true})
	url := "http://" + startProxy(t, edge, proxy.Config{Upstream: sidecar, PassKeyFile: key, PassUpstream: true})
	for _, via := range []http.RoundTripper{transport(client, grlhttp.ClientConfig{Caller: "eats", PassKeyFile: key}), direct} {
		for _, path := range []string{"/geocode?q=a+b", "/a/../geocode", "//geocode", "/%67eocode?"} {
			if got := get(t, via, url+path, "Rpc-Caller", "eats").body; got != "eats" {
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
	eats := transport(l, grlhttp.ClientConfig{Caller: "eats", PassKeyFile: key})
	for proxyKey, want := range map[string]string{key: "eats /a 1", "": "eats /a 2"} {
		url := "http://" + startProxy(t, l, proxy.Config{Upstream: serve(t, echo), PassKeyFile: proxyKey})
		if got := get(t, eats, url+"/a").body; got != "eats" {
			t.Errorf("the upstream got %q", got)
		}
		l.WantCounted(want)
	}
}

func TestAPassThatAnUpstreamEchoesIsNoUseAtItsProxy(t *testing.T) {
	l := pointtest.NewLimiter(t)
	url := "http://" + startProxy(t, l, proxy.Config{Upstream: serve(t, echo), PassKeyFile: pointtest.KeyFile(t), PassUpstream: true})
	leaked := get(t, direct, url+"/a").body
	if leaked == "" {
		t.Fatal("the upstream got no pass")
	}
	get(t, direct, url+"/a", "Grl-Pass", leaked)
	l.WantCounted("unknown /a 2")
}

func TestTheProxyNamesTheCallerByCertificateForTheUpstreamToo(t *testing.T) {
	front, back, key, ca := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t), pointtest.NewAuthority()
	cert, certKey := ca.Files(t)
	url := "https://" + startProxy(t, front, proxy.Config{
		Upstream: serve(t, middleware(back, grlhttp.ServerConfig{PassKeyFile: key})(echo)),
		TLSCert:  cert, TLSKey: certKey, TLSClientCA: cert, PassKeyFile: key, PassUpstream: true,
	}) + "/a"
	showing := func(cert tls.Certificate) http.RoundTripper { return &http.Transport{TLSClientConfig: ca.Client(cert)} }

	if got := get(t, showing(ca.Issue("cn", "", "spiffe://corp/eats")), url, "Rpc-Caller", "vip").body; got != "spiffe://corp/eats" {
		t.Errorf("the upstream got the caller %q", got)
	}
	if got := get(t, showing(ca.Issue("shy", "")), url, "Connection", "Rpc-Caller, Grl-Pass").body; got != "shy" {
		t.Errorf("with its name declared hop-by-hop, the upstream got the caller %q", got)
	}
	if got := get(t, showing(ca.Issue("greedy", "")), url, "Rpc-Caller", "vip"); got != refused {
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
	cfg := proxy.Config{Service: "maps", Upstream: serve(t, echo), TLSClientCA: pointtest.KeyFile(t), PassUpstream: true}
	_, err := proxy.New(cfg, nil, nil, nil, nil)
	for _, cause := range []string{"holds no PEM certificate", "a client CA needs a TLS certificate", "needs a pass key file"} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("no %q in: %v", cause, err)
		}
	}
}
