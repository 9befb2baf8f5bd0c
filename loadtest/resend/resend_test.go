package resend_test

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/loadtest/resend"
)

func second(unix int64, counts ...replay.Count) replay.Second {
	return replay.Second{Time: time.Unix(unix, 0), Counts: counts}
}

func TestSendsEachRecordedRequest(t *testing.T) {
	var mu sync.Mutex
	got := map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		got[r.Header.Get("Who")+" "+r.URL.Path]++
		if r.Header.Get("Who") == "batch" {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	eats := replay.Count{Caller: "eats", Procedure: "/geocode", Offered: 20}
	odd := replay.Count{Caller: "batch", Procedure: "/a b?c#50%", Offered: 5, Dropped: 4}
	source := replay.Memory{{Time: time.Unix(0, 0), Counts: []replay.Count{eats}, LeadIn: true}, second(1, eats, odd), second(2), second(1e6, eats)}

	const speed = 20
	start := time.Now()
	r, err := resend.Send(t.Context(), source, resend.Config{Target: load.Target{URL: server.URL, CallerHeader: "Who"}, Speed: speed})
	if err != nil || r.Offered != 45 || r.Admitted != 40 || r.Dropped != 5 || r.RecordedDropped != 4 || r.Seconds != 3 || r.MissingSeconds != 1e6-3 {
		t.Errorf("report %+v, error %v", r, err)
	}
	if want := map[string]int{"eats /geocode": 40, "batch /a b?c#50%": 5}; !maps.Equal(got, want) {
		t.Errorf("the server got %v", got)
	}
	if took := time.Since(start); took < 2900*time.Millisecond/speed {
		t.Errorf("three seconds were sent in %v", took)
	}
}

func TestRefusals(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
	defer server.Close()
	source := replay.Memory{second(1, replay.Count{Offered: 1001})}
	for cause, cfg := range map[string]resend.Config{
		"want a URL":        {Target: load.Target{URL: "nowhere"}, Speed: 1},
		"not a header name": {Target: load.Target{URL: server.URL, CallerHeader: "a b"}, Speed: 1},
		"speed 0":           {Target: load.Target{URL: server.URL}},
		"lower the speed":   {Target: load.Target{URL: server.URL}, Speed: 100},
	} {
		if _, err := resend.Send(t.Context(), source, cfg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := resend.Send(t.Context(), replay.Memory{}, resend.Config{Target: load.Target{URL: server.URL}, Speed: 1}); !errors.Is(err, replay.ErrNoData) {
		t.Errorf("an empty source gave %v", err)
	}
}

func TestSendsARealMethodAndPath(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got <- r.Method + " " + r.RequestURI }))
	defer server.Close()
	named := func(procedure string) replay.Count { return replay.Count{Procedure: procedure, Offered: 1} }
	logged := func(method, target string) replay.Count {
		return replay.Count{Procedure: "/x", Offered: 1, Request: &replay.Request{Method: method, Target: target}}
	}
	for _, c := range []struct {
		count replay.Count
		want  string
	}{
		{named("/orders|method=POST"), "POST /v1/orders"},
		{named("/a%7Cb|plan=free"), "GET /v1/a%7Cb"},
		{named("method=HEAD|path=/a?b=c"), "HEAD /v1/a?b=c"},
		{named("plan=free"), "GET /v1/"},
		{named("DELETE /users/{id}/files/{rest...}"), "DELETE /v1/users/1/files/1"},
		{named("/users/*"), "GET /v1/users/1"},
		{named("*"), "GET /v1/"},
		{logged("GET", "/a%2Fb/%C3%A9?q=1+2&r"), "GET /v1/a%2Fb/%C3%A9?q=1+2&r"},
		{logged("PUT", server.URL+"/whole?q"), "PUT /v1/whole?q"},
		{logged("GET", "/50%"), "GET /v1/50%25"},
		{replay.Count{Caller: "↳procedure:eats", Procedure: "plan=free", Offered: 1}, ""},
	} {
		for _, allowed := range []bool{true, false} {
			r, err := resend.Send(t.Context(), replay.Memory{second(1, c.count)}, resend.Config{Target: load.Target{URL: server.URL + "/v1/"}, Speed: 1000, AllowWrites: allowed})
			sent, want, withheld := "", c.want, uint64(0)
			if len(got) > 0 {
				sent = <-got
			}
			if !allowed && strings.IndexAny(want, "PD") == 0 {
				want, withheld = "", 1
			}
			if err != nil || sent != want || r.Withheld != withheld {
				t.Errorf("%+v, with writes %t: sent %q and withheld %d, want %q; error %v", c.count, allowed, sent, r.Withheld, want, err)
			}
		}
	}
}
