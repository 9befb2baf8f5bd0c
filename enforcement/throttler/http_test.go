package throttler_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/enforcement/throttler"
)

// afterTwentyHang serves quick requests, then leaves twenty with other ids in
// their paths open for 5 s, each having called first.
func afterTwentyHang(t *testing.T, first func(http.ResponseWriter), test func(*throttler.Throttler, http.Handler)) {
	synctest.Test(t, func(t *testing.T) {
		guard := throttler.New()
		h := guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "hang" {
				first(w)
				<-t.Context().Done()
			}
		}))
		for i := range 20 {
			get(h, fmt.Sprint("/users/", 100+i))
		}
		for i := range 20 {
			go get(h, fmt.Sprint("/users/", 200+i, "?hang"))
		}
		for range 50 {
			time.Sleep(100 * ms)
			testutil.CollectAndCount(guard.Collector())
		}
		test(guard, h)
	})
}

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func TestHandlerRefusesUntilSilentRequestsLoseTheirSlots(t *testing.T) {
	afterTwentyHang(t, func(http.ResponseWriter) {}, func(guard *throttler.Throttler, h http.Handler) {
		if w := get(h, "/users/300"); w.Code != http.StatusServiceUnavailable || w.Header().Get("Grl-Throttled") != "concurrency" {
			t.Errorf("got %d %v, want a throttled 503", w.Code, w.Header())
		}
		call, w := httptest.NewRequest(http.MethodPost, "/maps.Maps/Geocode", nil), httptest.NewRecorder()
		call.Header.Set("Content-Type", "application/grpc")
		h.ServeHTTP(w, call)
		if w.Header().Get("Grpc-Status") != "14" {
			t.Errorf("gRPC got %v, want status 14", w.Header())
		}
		const want = "# HELP grl_throttled_total Requests refused by the local throttler.\n# TYPE grl_throttled_total counter\ngrl_throttled_total 2\n"
		if err := testutil.CollectAndCompare(guard.Collector(), strings.NewReader(want), "grl_throttled_total"); err != nil {
			t.Error(err)
		}
		time.Sleep(5 * sec)
		if w := get(h, "/users/300"); w.Code != http.StatusOK {
			t.Errorf("got %d after 10 s, want 200", w.Code)
		}
	})
}

func TestStreamsAndUpgradesHoldNoSlot(t *testing.T) {
	for name, first := range map[string]func(http.ResponseWriter){
		"flush":  func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"hijack": func(w http.ResponseWriter) { _, _, _ = http.NewResponseController(w).Hijack() },
	} {
		afterTwentyHang(t, first, func(_ *throttler.Throttler, h http.Handler) {
			if w := get(h, "/users/300"); w.Code != http.StatusOK {
				t.Errorf("%s: got %d, want 200", name, w.Code)
			}
		})
	}
}

func BenchmarkAdmit(b *testing.B) {
	guard := throttler.New()
	for b.Loop() {
		done, _ := guard.Admit(b.Context(), "/users/42/orders")
		done()
	}
}
