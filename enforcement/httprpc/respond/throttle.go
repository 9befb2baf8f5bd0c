package respond

import (
	"net/http"
	"time"
)

// The facts of a refusal by the local throttler, which no rule caused.
const (
	// ThrottledHeader tells it from a 503 of the service's own.
	ThrottledHeader = "Grl-Throttled"
	ThrottledValue  = "concurrency"
	ThrottledText   = "throttled: this instance has too many requests in flight"
)

// Throttle answers a request that the local throttler refused: with 503, or over
// gRPC with UNAVAILABLE. It asks for no wait, since another instance may be well.
func Throttle(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		// To keep the connection, net/http skips the body before it answers.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	}
	w.Header().Set(ThrottledHeader, ThrottledValue)
	Fail(w, r, http.StatusServiceUnavailable, Unavailable, ThrottledText)
}
