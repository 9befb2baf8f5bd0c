package rlqs

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	streams, buckets           prometheus.Gauge
	turnedAway, uncounted      prometheus.Counter
	invalid, tooLarge, tooMany prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) (*metrics, error) {
	refused := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_quota_refused_streams_total", Help: "Quota streams that the gateway ended with an error. Their Envoys fail open.",
	}, []string{"reason"})
	m := &metrics{
		streams: prometheus.NewGauge(prometheus.GaugeOpts{Name: "grl_quota_streams", Help: "Open quota streams."}),
		buckets: prometheus.NewGauge(prometheus.GaugeOpts{Name: "grl_quota_buckets", Help: "Buckets held for all quota streams."}),
		turnedAway: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "grl_quota_turned_away_total", Help: "Buckets abandoned at once, because their stream had no room or their id was too long.",
		}),
		uncounted: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "grl_quota_uncounted_requests_total", Help: "Reported requests that were left out, because they would have looked like a surge.",
		}),
		invalid: refused.WithLabelValues("invalid"), tooLarge: refused.WithLabelValues("too_large"), tooMany: refused.WithLabelValues("too_many"),
	}
	return m, errors.Join(reg.Register(refused), reg.Register(m.streams), reg.Register(m.buckets), reg.Register(m.turnedAway), reg.Register(m.uncounted))
}
