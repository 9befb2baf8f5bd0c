package grlhttp_test

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/pointtest"
)

func transport(l *pointtest.Limiter, cfg grlhttp.ClientConfig) http.RoundTripper {
	cfg.Service = "maps"
	return pointtest.Must(grlhttp.Transport(l.Limiter, cfg))
}

func TestTheCallingSideDropsBeforeTheNetwork(t *testing.T) {
	l := pointtest.NewLimiter(t)
	url := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") }))
	greedy := transport(l, grlhttp.ClientConfig{Caller: "greedy", Routes: []string{"/users/{id}"}, Cost: func(*http.Request) uint32 { return 4 }})
	if got := get(t, greedy, url+"/a/../%75sers/7"); got != refused {
		t.Errorf("got %+v", got)
	}
	l.WantCounted("greedy /users/{id} 4")

	body, upload := io.Pipe()
	res, err := (&http.Client{Transport: greedy}).Post(url, "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if _, err := io.WriteString(upload, "more"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("writing the body of a dropped request: %v", err)
	}
}

func TestTwoTransportsCountOnceAndReplaceTheHeaders(t *testing.T) {
	l := pointtest.NewLimiter(t)
	twice := transport(l, grlhttp.ClientConfig{Caller: "eats", Base: transport(l, grlhttp.ClientConfig{Caller: "eats"})})
	if got := get(t, twice, serve(t, echo)+"/a", "Rpc-Caller", "other", "Grl-Pass", "stale").body; got != "eats" {
		t.Errorf("the server got %q", got)
	}
	l.WantCounted("eats /a 1")
}

func TestAHandlersOwnCallsAreNewRequests(t *testing.T) {
	l := pointtest.NewLimiter(t)
	backend, eats := serve(t, echo), transport(l, grlhttp.ClientConfig{Caller: "eats"})
	url := serve(t, middleware(l, grlhttp.ServerConfig{})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 2 {
			res, err := eats.RoundTrip(pointtest.Must(http.NewRequestWithContext(r.Context(), r.Method, backend+r.RequestURI, nil)))
			if err != nil {
				t.Error(err)
				return
			}
			res.Body.Close()
		}
	})))
	get(t, direct, url+"/a", "Rpc-Caller", "eats")
	l.WantCounted("eats /a 3")
}

func TestOnlyASharedKeySkipsTheServersCount(t *testing.T) {
	client, server, key := pointtest.NewLimiter(t), pointtest.NewLimiter(t), pointtest.KeyFile(t)
	mux := http.NewServeMux()
	mux.Handle("/users/{id}", echo)
	routes := []string{"/users/{id}"}
	for _, c := range []struct {
		name, clientKey, serverKey string
		routes                     []string
		again                      bool
	}{
		{"one key", key, key, routes, false},
		{"no keys", "", "", routes, true},
		{"no key at the client", "", key, routes, true},
		{"no key at the server", key, "", routes, true},
		{"another key", pointtest.KeyFile(t), key, routes, true},
		{"counted under another procedure", key, key, nil, true},
	} {
		url := serve(t, middleware(server, grlhttp.ServerConfig{PassKeyFile: c.serverKey})(mux))
		via := transport(client, grlhttp.ClientConfig{Caller: "eats", Routes: c.routes, PassKeyFile: c.clientKey})
		if got := get(t, via, url+"/users/a%20b?q=1").body; got != "eats" {
			t.Errorf("%s: the handler got %q", c.name, got)
		}
		if c.again {
			server.WantCounted("eats /users/{id} 1")
		}
		server.WantCounted()
	}
	client.WantCounted("eats /users/{id} 5", "eats /users/a b 1")
}

func TestAPassWorksOnce(t *testing.T) {
	l, key := pointtest.NewLimiter(t), pointtest.KeyFile(t)
	rides := transport(l, grlhttp.ClientConfig{Caller: "rides", PassKeyFile: key})
	issued := get(t, rides, serve(t, echo)+"/a").body[len("rides"):]
	l.WantCounted("rides /a 1")

	url := serve(t, middleware(l, grlhttp.ServerConfig{PassKeyFile: key})(echo))
	if got := get(t, direct, url+"/a", "Rpc-Caller", "greedy", "Grl-Pass", issued); got != refused {
		t.Errorf("with another caller's pass: %+v", got)
	}
	l.WantCounted("greedy /a 1")
	for range 3 {
		get(t, direct, url+"/a", "Rpc-Caller", "rides", "Grl-Pass", issued)
	}
	l.WantCounted("rides /a 2")
}

func TestARedirectToAnotherHostTakesNoPass(t *testing.T) {
	l := pointtest.NewLimiter(t)
	mux := http.NewServeMux()
	mux.Handle("/old", http.RedirectHandler("/new", http.StatusFound))
	mux.Handle("/new", http.RedirectHandler(serve(t, echo), http.StatusFound))
	client := &http.Client{Transport: transport(l, grlhttp.ClientConfig{Caller: "eats", PassKeyFile: pointtest.KeyFile(t)})}
	res, err := client.Get(serve(t, mux) + "/old")
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if got := pointtest.Must(io.ReadAll(res.Body)); res.StatusCode != http.StatusOK || len(got) > 0 {
		t.Errorf("%s: the other host got %q", res.Status, got)
	}
	l.WantCounted("eats /old 1", "eats /new 1")
}
