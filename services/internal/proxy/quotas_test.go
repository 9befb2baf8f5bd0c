package proxy

import (
	"fmt"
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

	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/pointtest"
	"github.com/grl/grl/schema"
)

const tokens = `{name: tokens, per: [procedure], quota: 100/year}`

// wantBalance checks a status and RateLimit, such as `200 "free";r=3`.
func wantBalance(t *testing.T, r reply, want string) {
	t.Helper()
	if got := fmt.Sprint(r.StatusCode, " ", pointtest.Balances(r.Header.Values("RateLimit"))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEveryAnswerToAnAdmittedRequestHasItsBalanceOnce(t *testing.T) {
	inner := must(grlhttp.Middleware(pointtest.WithQuotas(t, tokens).Limiter, grlhttp.ServerConfig{Service: "maps"}))
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/own":
			w.Header().Set("RateLimit", `"own";r=5`)
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
		case "/enforcing":
			inner(http.HandlerFunc(sayCaller)).ServeHTTP(w, r)
		case "/broken":
			panic(http.ErrAbortHandler)
		case "/socket":
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "websocket")
			w.WriteHeader(http.StatusSwitchingProtocols)
		}
	})
	addr := startWith(t, pointtest.WithQuotas(t, tokens), Config{Upstream: o.URL, CostHeader: "X-Cost"})
	for path, want := range map[string]string{
		"/plain": `200 "tokens";r=99`, "/own": `200 "own";r=5, "tokens";r=99`, "/hints": `200 "tokens";r=99`,
		"/enforcing": `200 "tokens";r=99`, "/broken": `502 "tokens";r=99`,
	} {
		wantBalance(t, fetch(t, direct(t), "http://"+addr+path), want)
	}
	wantBalance(t, dial(t, addr).send("GET /socket HTTP/1.1\r\nHost: maps\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"), `101 "tokens";r=99`)
}

// sayCost gives the costs that the query asks for.
func sayCost(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Cost"] = r.URL.Query()["header"]
	if r.URL.Query().Has("trailer") {
		w.Header().Set("Trailer", "X-Cost")
	}
	_, _ = io.WriteString(w, "text")
	w.Header()["X-Cost"] = r.URL.Query()["trailer"]
}

func TestTheUpstreamGivesARequestsWholeCost(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := &rig{}
		r.run(t, Config{Upstream: serve(t, sayCost, withH2C).URL, UpstreamHTTP2: http2, CostHeader: "x-cost"}, pointtest.WithQuotas(t, tokens))
		for query, want := range map[string]string{
			"header=30": "69", "trailer=30": "69", "header=10&trailer=30": "69", "header=30&trailer=10": "69", "header=29.1": "69",
			"none": "98", "header=0": "98", "header=-5": "98", "header=NaN": "98", "header=lots": "98", "header=1e30": "",
		} {
			url := r.url + "/" + query
			got := fetch(t, direct(t), url+"?"+query)
			if got.text != "text" || len(got.Header["X-Cost"])+len(got.Trailer) > 0 {
				t.Errorf("%s: the client got %+v", query, got)
			}
			if want == "" {
				wantBalance(t, fetch(t, direct(t), url), `429 "tokens";r=0`)
			} else {
				wantBalance(t, fetch(t, direct(t), url), `200 "tokens";r=`+want)
			}
		}
		if _, logs := r.seen(); len(logs) == 0 || !strings.Contains(logs[0], "is not a number") {
			t.Errorf("logged %q", logs)
		}
	}
}

func TestAChainWithPassesChargesOnceAndNamesByDigests(t *testing.T) {
	l := pointtest.WithQuotas(t, tokens)
	cfg := Config{
		Upstream: serve(t, sayCost).URL, CostHeader: "X-Cost", PassKeyFile: pointtest.KeyFile(t),
		Naming: httprpc.Naming{CallerHeader: "Authorization", ProcedureHeader: "X-Job-Token"},
	}
	cfg.Upstream, cfg.PassUpstream = startWith(t, l, cfg), true
	url := "http://" + startWith(t, l, cfg) + "/?trailer=30"
	for _, want := range []string{`200 "tokens";r=99`, `200 "tokens";r=69`} {
		wantBalance(t, fetch(t, direct(t), url, "Authorization", "Bearer s3cret", "X-Job-Token", "job"), want)
	}
	l.WantCounted(schema.Digest("Bearer s3cret") + " " + schema.Digest("job") + " 2")
}

func TestAGRPCCallHasItsBalanceInItsHeadersOrItsRefusal(t *testing.T) {
	server, ln := grpc.NewServer(), listen(t)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	addr := startWith(t, pointtest.WithQuotas(t, `{name: once, per: [header.x-api-key], quota: 1/year}`), Config{Upstream: ln.Addr().String()})
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()

	client, ctx := healthpb.NewHealthClient(conn), metadata.AppendToOutgoingContext(t.Context(), "x-api-key", "k")
	var headers, trailers metadata.MD
	must(client.Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Header(&headers)))
	_, err := client.Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Trailer(&trailers))
	wantCode(t, err, codes.ResourceExhausted)
	if got := pointtest.Balances(append(headers["ratelimit"], trailers["ratelimit"]...)); got != `"once";r=0, "once";r=0` {
		t.Errorf("got %v and then %v", headers, trailers)
	}
}

func TestAProxyWithTrustedProxiesForwardsOnlyTheirWord(t *testing.T) {
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-For"))
	})
	for trusted, want := range map[string]string{
		"":            `192.0.2.2, 127.0.0.1 "each";r=7`,
		"10.0.0.0/8":  `127.0.0.1 "each";r=7`,
		"127.0.0.0/8": `192.0.2.2, 127.0.0.1 "each";r=8`,
	} {
		l := pointtest.WithQuotas(t, `{name: each, per: [address], quota: 9/year}`)
		url := "http://" + startWith(t, l, Config{Upstream: o.URL, Naming: httprpc.Naming{TrustedProxies: []string{trusted}}})
		fetch(t, direct(t), url, "X-Forwarded-For", "192.0.2.1")
		r := fetch(t, direct(t), url, "X-Forwarded-For", "192.0.2.2")
		if got := r.text + " " + pointtest.Balances(r.Header.Values("RateLimit")); got != want {
			t.Errorf("trusting %q: got %s, want %s", trusted, got, want)
		}
	}
}
