package console

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	services prometheus.Gauge
	changes  *prometheus.CounterVec
}

func newMetrics(reg prometheus.Registerer) metrics {
	with := promauto.With(reg)
	return metrics{
		services: with.NewGauge(prometheus.GaugeOpts{Name: "grl_console_services", Help: "Services that have traffic or rules."}),
		changes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "grl_console_changes_total", Help: "Requests to change rules, by HTTP status.",
		}, []string{"action", "code"}),
	}
}

// count goes outside the guard, so that a wrong token shows.
func (m metrics) count(action string, change http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.changes.MustCurryWith(prometheus.Labels{"action": action}), change)
}
