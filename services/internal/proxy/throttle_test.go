package proxy

import (
	"io"
	"net/http"
	"testing"

	"github.com/grl/grl/streams/polltest"
)

func TestAdaptiveConcurrencyRefusesWhatAStuckUpstreamWouldQueue(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	o := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "stuck" {
			<-release
		}
	})
	r, client := start(t, Config{Upstream: o.URL, AdaptiveConcurrency: true}), newClient(t, "HTTP/2.0")
	defer close(release)
	get := func(target string) (status int, throttled string) {
		res, err := client.Get(r.url + target)
		if err != nil {
			return 0, ""
		}
		defer res.Body.Close()
		_, _ = io.Copy(io.Discard, res.Body)
		return res.StatusCode, res.Header.Get("Grl-Throttled")
	}
	metric := func(name string) float64 {
		for _, family := range must(r.metrics.Gather()) {
			m := family.GetMetric()[0]
			if family.GetName() == name {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
		t.Fatalf("no metric %s", name)
		return 0
	}

	for range 20 {
		if status, _ := get("/geocode"); status != http.StatusOK {
			t.Fatalf("status %d from a healthy upstream", status)
		}
	}
	for range 30 {
		go get("/geocode?stuck")
	}
	polltest.Until(t, "a bound to be set", func() bool { return metric("grl_throttler_bound") <= 30 })
	if status, throttled := get("/geocode"); status != http.StatusServiceUnavailable || throttled != "concurrency" {
		t.Errorf("status %d with Grl-Throttled %q, want 503 with concurrency", status, throttled)
	}
	if got := metric("grl_throttled_total"); got != 1 {
		t.Errorf("grl_throttled_total is %v, want 1", got)
	}
}
