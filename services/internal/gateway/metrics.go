package gateway

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	rls, forwardAuth, http  answers
	overrides, negativeHits prometheus.Counter
}

// answers counts the replies of one protocol.
type answers struct{ ok, overLimit, invalid prometheus.Counter }

func (a answers) count(allowed bool) {
	if allowed {
		a.ok.Inc()
	} else {
		a.overLimit.Inc()
	}
}

func newMetrics(reg prometheus.Registerer) (*metrics, error) {
	answered := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_gateway_answers_total",
		Help: "Questions from proxies, by protocol and answer.",
	}, []string{"protocol", "answer"})
	ignored := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_gateway_ignored_total",
		Help: "Descriptors with a limit of no known unit, or with negative hits that met no quota.",
	}, []string{"feature"})
	of := func(protocol string) answers {
		return answers{
			ok:        answered.WithLabelValues(protocol, "ok"),
			overLimit: answered.WithLabelValues(protocol, "over_limit"),
			invalid:   answered.WithLabelValues(protocol, "invalid"),
		}
	}
	return &metrics{
		rls:          of("rls"),
		forwardAuth:  of("forward_auth"),
		http:         of("http"),
		overrides:    ignored.WithLabelValues("limit_override"),
		negativeHits: ignored.WithLabelValues("negative_hits"),
	}, errors.Join(reg.Register(answered), reg.Register(ignored))
}
