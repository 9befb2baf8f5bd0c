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
	r, err := resend.Send(t.Context(), source, resend.Config{Target: server.URL, CallerHeader: "Who", Speed: speed})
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
		"want a URL":        {Target: "nowhere", Speed: 1},
		"not a header name": {Target: server.URL, CallerHeader: "a b", Speed: 1},
		"speed 0":           {Target: server.URL},
		"lower the speed":   {Target: server.URL, Speed: 100},
	} {
		if _, err := resend.Send(t.Context(), source, cfg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := resend.Send(t.Context(), replay.Memory{}, resend.Config{Target: server.URL, Speed: 1}); !errors.Is(err, replay.ErrNoData) {
		t.Errorf("an empty source gave %v", err)
	}
}
