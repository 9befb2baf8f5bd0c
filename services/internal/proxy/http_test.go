package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
)

func sayProtocol(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }

func TestTargetIsCountedCleanAndForwardedRaw(t *testing.T) {
	o := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	p := start(t, Config{Upstream: o.URL, Naming: httprpc.Naming{Routes: []string{"/users/{id}"}}})
	conn := dial(t, p.addr)
	for target, procedure := range map[string]string{
		"/geocode?b=1;a=%zz&&": "/geocode",
		"/geocode?":            "/geocode",
		"/a/../geocode":        "/geocode",
		"//geocode":            "/geocode",
		"//%67eocode/":         "/geocode",
		"/%67eocode":           "/geocode",
		"/geocode#x":           "/geocode",
		"/users/a%2Fb|é":       "/users/{id}",
		"/a%20b":               "/a b",
	} {
		res := conn.send("GET " + target + " HTTP/1.1\r\nHost: maps\r\nrpc-caller: eats\r\n\r\n")
		asked, _ := p.seen()
		want := enforcement.Request{Service: "maps", Caller: "eats", Procedure: procedure}
		if got := asked[len(asked)-1]; got != want || res.text != target {
			t.Errorf("%s: counted as %+v and forwarded as %s", target, got, res.text)
		}
	}
}

func TestHeadersPassUnchanged(t *testing.T) {
	got := make(chan *http.Request, 1)
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got <- r
		w.Header()["Content-Type"] = nil
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, "<html>")
	})
	conn := dial(t, start(t, Config{Upstream: o.Listener.Addr().String()}).addr)
	for headers, want := range map[string]http.Header{
		"Keep-Alive: 5\r\n": {"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"maps.test"}, "X-Forwarded-Proto": {"http"}},
		"Accept-Encoding: br\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: edge\r\nForwarded: by=edge\r\n": {
			"X-Forwarded-For": {"192.0.2.1, 127.0.0.1"}, "X-Forwarded-Host": {"edge"}, "X-Forwarded-Proto": {"https"},
			"Forwarded": {"by=edge"}, "Accept-Encoding": {"br"},
		},
	} {
		res := conn.send("GET / HTTP/1.1\r\nHost: maps.test\r\n" + headers + "\r\n")
		if r := await(t, got); r.Host != "maps.test" || !reflect.DeepEqual(r.Header, want) {
			t.Errorf("the upstream got host %s and %v, want %v", r.Host, r.Header, want)
		}
		if res.StatusCode != http.StatusTeapot || len(res.Header["Set-Cookie"]) != 2 || res.Header["Content-Type"] != nil {
			t.Errorf("the client got %s with %v", res.Status, res.Header)
		}
	}
}

func TestUpstreamProtocolIsIndependentOfTheClients(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		o := serve(t, sayProtocol, withH2C)
		for http2, want := range map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"} {
			if res := get(client, start(t, Config{Upstream: o.URL, UpstreamHTTP2: http2}).url); res.text != want {
				t.Errorf("forwarded over %q, want %s", res.text, want)
			}
		}
	})
}

func TestTLSOnBothSides(t *testing.T) {
	o := serve(t, sayProtocol, withTLS)
	cert, key := pemFiles(t, o)
	p := start(t, Config{Upstream: o.URL, UpstreamCA: cert, UpstreamHTTP2: true, TLSCert: cert, TLSKey: key})
	if res := get(o.Client(), "https://"+p.addr); res.Proto != "HTTP/2.0" || res.text != "HTTP/2.0" {
		t.Errorf("answered %q over %s", res.text, res.Proto)
	}
	o.Client().CloseIdleConnections()
	if res := get(o.Client(), start(t, Config{Upstream: o.URL}).url); res.StatusCode != http.StatusBadGateway {
		t.Errorf("an upstream that is not trusted gave %s", res.Status)
	}
}

func TestBodiesAndTrailersPassBothWays(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			must(w.Write(must(io.ReadAll(r.Body))))
			w.Header().Set(http.TrailerPrefix+"Echo", r.Trailer.Get("Sum"))
		})
		body := strings.Repeat("0123456789", 300_000)
		req := must(http.NewRequest(http.MethodPut, start(t, Config{Upstream: o.URL}).url, strings.NewReader(body)))
		req.ContentLength, req.Trailer = -1, http.Header{"Sum": {"7"}}
		req.Header.Set("Expect", "100-continue")
		if res := finish(client.Do(req)); res.text != body || res.Trailer.Get("Echo") != "7" {
			t.Errorf("got %d of %d bytes and trailers %v", len(res.text), len(body), res.Trailer)
		}
	})
}

func TestAStreamFlowsBothWaysAtOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			rc := http.NewResponseController(w)
			_ = rc.EnableFullDuplex()
			_ = rc.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = rc.Flush() {
				fmt.Fprintln(w, lines.Text())
			}
		})
		body, send := io.Pipe()
		defer send.Close()
		res, err := client.Post(start(t, Config{Upstream: o.URL}).url, "text/plain", body)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		echoes := bufio.NewReader(res.Body)
		for _, line := range []string{"one\n", "two\n"} {
			must(io.WriteString(send, line))
			if got, err := echoes.ReadString('\n'); got != line {
				t.Fatalf("got %q, %v, want %q", got, err, line)
			}
		}
	})
}

func TestASlowResponseIsNeitherHeldBackNorTimedOut(t *testing.T) {
	const timeout = 300 * time.Millisecond
	more := make(chan struct{})
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "2")
		fmt.Fprint(w, "a")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-more:
			fmt.Fprint(w, "b")
		case <-r.Context().Done():
		}
	})
	res, err := newClient(t, "HTTP/1.1").Get(start(t, Config{Upstream: o.URL, ResponseTimeout: timeout}).url)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	must(io.ReadFull(res.Body, make([]byte, 1)))
	time.AfterFunc(timeout, func() { close(more) })
	if rest, err := io.ReadAll(res.Body); string(rest) != "b" {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestUpstreamConnectionsArePooled(t *testing.T) {
	const callers, rounds = 16, 20
	// Each round holds all its requests at once, so it needs as many connections.
	var arrived sync.WaitGroup
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		arrived.Done()
		arrived.Wait()
		must(w.Write(body))
	})
	p, client := start(t, Config{Upstream: o.URL}), newClient(t, "HTTP/1.1")
	for range rounds {
		arrived.Add(callers)
		var round sync.WaitGroup
		for i := range callers {
			round.Go(func() {
				body := bytes.Repeat([]byte{byte(i)}, 10_000)
				if res := finish(client.Post(p.url, "", bytes.NewReader(body))); res.text != string(body) || res.Close {
					t.Errorf("got %d bytes, closing: %v", len(res.text), res.Close)
				}
			})
		}
		round.Wait()
	}
	if n := o.connections.Load(); n > 2*callers {
		t.Errorf("%d upstream connections for %d callers", n, callers)
	}
}

func TestADropKeepsTheConnectionAndSparesTheUpstream(t *testing.T) {
	o := serve(t, sayProtocol)
	conn := dial(t, start(t, Config{Upstream: o.URL}).addr)
	for _, end := range []string{"\r\n", "Content-Length: 5\r\n\r\nhello", "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"} {
		res := conn.send("POST / HTTP/1.1\r\nHost: maps\r\nRpc-Caller: greedy\r\n" + end)
		got := []string{res.Status, res.Header.Get("Retry-After"), res.Header.Get("Grl-Rule")}
		if want := []string{"429 Too Many Requests", "1", "no-greed"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if n := o.connections.Load(); n != 0 {
		t.Errorf("drops opened %d upstream connections", n)
	}
	if res := conn.send("GET / HTTP/1.1\r\nHost: maps\r\n\r\n"); res.StatusCode != http.StatusOK {
		t.Errorf("after the drops: %s", res.Status)
	}
}

func TestADropDoesNotWaitForAStalledBody(t *testing.T) {
	t.Parallel()
	conn := dial(t, start(t, Config{Upstream: serve(t, sayProtocol).URL}).addr)
	res := conn.send("POST / HTTP/1.1\r\nHost: maps\r\nRpc-Caller: greedy\r\nContent-Length: 99\r\n\r\nhello")
	if res.StatusCode != http.StatusTooManyRequests || !res.Close {
		t.Errorf("got %s, closing: %v", res.Status, res.Close)
	}
}

func TestAnUpgradeToH2CIsServedWithoutATunnel(t *testing.T) {
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Upgrade"], r.Header["Connection"])
	})
	res := dial(t, start(t, Config{Upstream: o.URL}).addr).send(
		"GET / HTTP/1.1\r\nHost: maps\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n")
	if res.text != "[] []" {
		t.Errorf("the upstream was offered %s", res.text)
	}
}

func TestBadRequestsAreTheClientsFault(t *testing.T) {
	o := serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	p := start(t, Config{Upstream: o.URL})
	for request, want := range map[string]int{
		"GET / HTTP/1.1\r\nHost: maps\r\nBig: " + strings.Repeat("x", 70<<10) + "\r\n\r\n": 431,
		"GET / HTTP/1.1\r\nHost: maps\r\nConnection: Upgrade\r\nUpgrade: é\r\n\r\n":        400,
		"GET /%zz HTTP/1.1\r\nHost: maps\r\n\r\n":                                          400,
		"GET http:geocode HTTP/1.1\r\nHost: maps\r\n\r\n":                                  400,
		"PUT / HTTP/1.1\r\nHost: maps\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n":         400,
		"CONNECT " + o.Listener.Addr().String() + " HTTP/1.1\r\nHost: maps\r\n\r\n":        501,
	} {
		if res := dial(t, p.addr).send(request); res.StatusCode != want {
			t.Errorf("%.40q: got %s, want %d", request, res.Status, want)
		}
	}
	if res := get(newClient(t, "HTTP/2.0"), p.url+"/?a b"); res.StatusCode != http.StatusBadRequest {
		t.Errorf("a space in the target: got %s", res.Status)
	}
	p.wantFailures(t, nil)
}

func TestOnlyTheUpstreamIsEverDialled(t *testing.T) {
	other := serve(t, sayProtocol)
	p := start(t, Config{Upstream: serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }).URL})
	res := dial(t, p.addr).send("GET " + other.URL + "/geocode HTTP/1.1\r\nHost: maps\r\n\r\n")
	if res.text != "/geocode" || other.connections.Load() != 0 {
		t.Errorf("an absolute target was answered with %q", res.text)
	}
	// net/http ignores HTTP_PROXY for loopback, so no request could show this.
	for _, transport := range p.upstream.transports {
		if transport.Proxy != nil {
			t.Error("a transport may use a proxy")
		}
	}
}
