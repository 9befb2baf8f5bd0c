package status

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/rulestore"
)

// ruleState tells whether there should be a configurator, and which quotas may drop.
type ruleState struct {
	err       error
	generated int
	planned   time.Time
	// written leaves out the generated rules of services.
	services, written map[string][]schema.Rule
	lostCopies        []string
}

func readRules(ctx context.Context, nc *nats.Conn) (r ruleState) {
	store, err := rulestore.New(nc, rulestore.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return ruleState{err: err}
	}
	documents, err := store.List(ctx)
	r.services, r.written = map[string][]schema.Rule{}, map[string][]schema.Rule{}
	for _, d := range documents {
		r.services[d.Service] = d.RuleSet().Rules
		for _, e := range d.Rules {
			if e.Source == rulestore.SourceRLC {
				r.generated++
				if e.Changed.After(r.planned) {
					r.planned = e.Changed
				}
			} else {
				r.written[d.Service] = append(r.written[d.Service], e.Rule)
			}
		}
	}
	r.err = err
	// A store that cannot be asked has failed the listing too, or is yet to be made.
	if info, err := store.Info(ctx); err == nil {
		r.lostCopies = lostCopies(info)
	}
	return r
}

func (o *observations) diagnoseRules(s *Status) {
	switch age := o.now.Sub(o.rules.planned); {
	case o.rules.err != nil:
		s.problem(rulesUnreadable, "the rule store cannot be read: %v", o.rules.err)
	case o.rules.generated == 0 || o.running(func(r Role) bool { return r.Name == configurator }):
	case age > o.cfg.MaxPlanAge:
		s.problem(noConfigurator, "the configurator is stale: none is running, and its rules last changed %v ago", In(age))
	default:
		s.note("no configurator is running; its rules last changed %v ago", In(age))
	}
}
