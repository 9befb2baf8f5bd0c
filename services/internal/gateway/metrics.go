package gateway

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	rls, forwardAuth        answers
	overrides, negativeHits prometheus.Counter
}

// answers counts the replies of one protocol.
type answers struct{ ok, overLimit, invalid prometheus.Counter }

func newMetrics(reg prometheus.Registerer) (*metrics, error) {
	answered := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_gateway_answers_total",
		Help: "Questions from proxies, by protocol and answer.",
	}, []string{"protocol", "answer"})
	ignored := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_gateway_ignored_total",
		Help: "Descriptors that asked for something that has no equivalent in GRL.",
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
		overrides:    ignored.WithLabelValues("limit_override"),
		negativeHits: ignored.WithLabelValues("negative_hits"),
	}, errors.Join(reg.Register(answered), reg.Register(ignored))
}
