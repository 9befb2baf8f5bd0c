package proxy

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement/throttler"
)

// throttle puts a local throttler between the limiter and the upstream.
func (p *Proxy) throttle(reg prometheus.Registerer) error {
	t := throttler.New()
	guarded := t.Handler(p.forward)
	p.forward = func(w http.ResponseWriter, r *http.Request) {
		// The throttler then tells procedures apart as the limiter does.
		r.Pattern = p.procedure(r)
		guarded.ServeHTTP(w, r)
	}
	return reg.Register(t.Collector())
}
