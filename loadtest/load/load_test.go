package load

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, h http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func start(ctx context.Context, t *testing.T, plan Plan) *Run {
	t.Helper()
	run, err := Start(ctx, plan)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestEvenArrivalsFollowTheSteps(t *testing.T) {
	plan := Plan{Streams: []Stream{{Steps: []Step{{100, time.Second}, {0, time.Second}, {0.5, 2 * time.Second}, {1000, time.Second}}}}}
	got := make([]int, 5)
	for due := range plan.arrivals(0) {
		got[due/time.Second]++
	}
	if want := []int{100, 0, 0, 1, 1000}; !slices.Equal(got, want) {
		t.Errorf("arrivals a second = %v, want %v", got, want)
	}
}

func TestPoissonArrivalsAreSeededAndRandom(t *testing.T) {
	stream := Stream{Steps: Steady(100, 1000*time.Second)}
	plan := Plan{Poisson: true, Seed: 7, Streams: []Stream{stream, stream}}
	first := slices.Collect(plan.arrivals(0))
	if !slices.Equal(first, slices.Collect(plan.arrivals(0))) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(first, slices.Collect(plan.arrivals(1))) {
		t.Error("two streams share a schedule")
	}

	// In a Poisson process a second's count has a variance equal to its mean.
	counts := make([]float64, 1000)
	for _, due := range first {
		counts[due/time.Second]++
	}
	mean, variance := float64(len(first))/1000, 0.0
	for _, n := range counts {
		variance += (n - mean) * (n - mean) / 1000
	}
	if math.Abs(mean-100) > 1 || math.Abs(variance-100) > 15 {
		t.Errorf("mean %.1f and variance %.1f, want both near 100", mean, variance)
	}
}

func TestOutcomesAreCountedByStream(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header["Rpc-Caller"] == nil:
			w.WriteHeader(http.StatusBadGateway)
		case r.Header.Get("Rpc-Caller") == "eats" && r.URL.Path == "/busy":
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	steps := Steady(200, 200*time.Millisecond)
	report := start(t.Context(), t, Plan{Streams: []Stream{
		{Name: "eats", Target: url, Caller: "eats", Paths: []string{"/idle", "busy"}, Steps: steps},
		{Name: "nameless", Target: url, Steps: steps},
	}}).Wait()

	eats := report.Series("eats").Total()
	if eats.Sent != 40 || eats.OK != 20 || eats.Dropped != 20 || eats.FirstDrop <= 0 || eats.LastDrop < 190*time.Millisecond {
		t.Errorf("eats: %+v, want 20 ok and 20 dropped up to the end", eats)
	}
	if got := report.Series("nameless").Total(); got.Failed != 40 || got.Failure != "status 502" {
		t.Errorf("nameless: %+v, want 40 failed with status 502", got)
	}

	data, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	if want := `{"total":{"sent":80,"ok":20,"dropped":20,"failed":40,`; !strings.HasPrefix(string(data), want) {
		t.Errorf("JSON = %s, want it to begin %s", data, want)
	}
}

func TestAStuckServerSlowsNeitherTheScheduleNorTheEnd(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	got := start(t.Context(), t, Plan{
		Streams:     []Stream{{Target: url, Steps: Steady(500, 100*time.Millisecond)}},
		MaxInFlight: 10,
		Timeout:     time.Second,
	}).Wait().Series().Total()
	if got.Sent != 10 || got.Failed != 10 || got.Skipped != 40 {
		t.Errorf("got %+v, want 10 timed out and 40 skipped", got)
	}
}

func TestRequestsWaitForOneOfMaxConns(t *testing.T) {
	var seen sync.Map
	var conns atomic.Int32
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, known := seen.LoadOrStore(r.RemoteAddr, true); !known {
			conns.Add(1)
		}
		time.Sleep(10 * time.Millisecond)
	})
	got := start(t.Context(), t, Plan{Streams: []Stream{{Target: url, Steps: Steady(1000, 20*time.Millisecond)}}, MaxConns: 2}).Wait().Series().Total()
	if got.OK != 20 || conns.Load() > 2 {
		t.Errorf("got %+v over %d connections, want 20 answered over 2", got, conns.Load())
	}
}

func TestCancellingEndsTheRunWithoutFailures(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url := serve(t, func(http.ResponseWriter, *http.Request) { cancel() })
	got := start(ctx, t, Plan{Streams: []Stream{{Target: url, Steps: Steady(100, time.Hour)}}}).Wait().Series().Total()
	if got.OK == 0 || got.OK != got.Sent {
		t.Errorf("got %+v, want every request sent to be answered", got)
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	var hits atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		http.Redirect(w, r, "/again", http.StatusFound)
	})
	start(t.Context(), t, Plan{Streams: []Stream{{Target: url, Steps: Steady(100, 50*time.Millisecond)}}}).Wait()
	if hits.Load() != 5 {
		t.Errorf("the server saw %d requests, want 5", hits.Load())
	}
}

func TestValidateNamesTheCause(t *testing.T) {
	url := serve(t, http.NotFound)
	ok := Steady(1, time.Second)
	for want, stream := range map[string]Stream{
		"want a URL":     {Target: strings.TrimPrefix(url, "http://"), Steps: ok},
		"loopback only":  {Target: "http:///no-host", Steps: ok},
		"in a header":    {Target: url, Caller: "a\nb", Steps: ok},
		`path "/%zz"`:    {Target: url, Paths: []string{"/%zz"}, Steps: ok},
		"no rate":        {Target: url},
		"rate -1":        {Target: url, Steps: Steady(-1, time.Second)},
		"rate NaN":       {Target: url, Steps: Steady(math.NaN(), time.Second)},
		"rate 100001":    {Target: url, Steps: Steady(MaxRate+1, time.Second)},
		"duration 0s":    {Target: url, Steps: Steady(1, 0)},
		"at most 1h0m0s": {Target: url, Steps: []Step{{1, MaxDuration}, {1, time.Second}}},
	} {
		if err := (Plan{Streams: []Stream{stream}}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func TestQuantilesOfASumAreWithinFivePercent(t *testing.T) {
	var odd, even, sum Histogram
	for i := 1; i < 1000; i += 2 {
		odd.record(time.Duration(i) * time.Millisecond)
		even.record(time.Duration(i+1) * time.Millisecond)
	}
	sum.add(odd)
	sum.add(even)
	for _, q := range []float64{0.001, 0.5, 0.99, 1} {
		if got, want := sum.Quantile(q).Seconds(), q; got < want || got > want*1.05 {
			t.Errorf("Quantile(%v) = %v s, want %v s or up to 5%% more", q, got, want)
		}
	}
}
