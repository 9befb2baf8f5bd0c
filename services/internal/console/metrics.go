package console

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/grl/grl/services/internal/status"
)

type metrics struct {
	services prometheus.Gauge
	changes  *prometheus.CounterVec
	problems *prometheus.GaugeVec
}

func newMetrics(reg prometheus.Registerer) metrics {
	with := promauto.With(reg)
	m := metrics{
		services: with.NewGauge(prometheus.GaugeOpts{Name: "grl_console_services", Help: "Services that have traffic or rules."}),
		changes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "grl_console_changes_total", Help: "Requests to change rules, by HTTP status.",
		}, []string{"action", "code"}),
		problems: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "grl_console_problems", Help: "Problems that the last survey found, as grl status would.",
		}, []string{"kind"}),
	}
	m.setProblems(nil)
	return m
}

func (m metrics) setProblems(found []status.Kind) {
	counts := map[status.Kind]float64{}
	for _, kind := range found {
		counts[kind]++
	}
	for _, kind := range status.Kinds() {
		m.problems.WithLabelValues(string(kind)).Set(counts[kind])
	}
}

// count goes outside the guard, so that a wrong token shows.
func (m metrics) count(action string, change http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.changes.MustCurryWith(prometheus.Labels{"action": action}), change)
}
