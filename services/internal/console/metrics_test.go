package console

import (
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestChangesAreCountedEvenIfRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Access: withToken(t)})
	r.want(http.StatusUnauthorized, "token", "/api/throttle", throttleEats)
	r.want(http.StatusOK, "throttle-eats", "/api/throttle", throttleEats, bearer)
	for _, code := range []string{"401", "200"} {
		if got := testutil.ToFloat64(r.metrics.changes.WithLabelValues("throttle", code)); got != 1 {
			t.Errorf("%v throttles answered %s, want 1", got, code)
		}
	}
}
