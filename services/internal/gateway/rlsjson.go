package gateway

import (
	"io"
	"net/http"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

// serveJSON is the rate limit service over plain HTTP, as envoyproxy/ratelimit has it.
func (s *rateLimitService) serveJSON(w http.ResponseWriter, r *http.Request) {
	req := new(rls.RateLimitRequest)
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = protojson.Unmarshal(body, req)
	}
	if err != nil {
		s.metrics.rls.invalid.Inc()
		refuseBody(w, err)
		return
	}
	res, err := s.ShouldRateLimit(r.Context(), req)
	if err != nil {
		http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
		return
	}
	if body, err = protojson.Marshal(res); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if res.GetOverallCode() == rls.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // a client that has gone needs no answer
}
