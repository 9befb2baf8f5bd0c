package main

import (
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/rulestore"
)

func ruleStore(replicas int) fx.Option { return copiedRuleStore(replicas, "") }

// copiedRuleStore is for a controller, which keeps a second copy of the rules in dir.
func copiedRuleStore(replicas int, dir string) fx.Option {
	return fx.Provide(func(p *app.Process, nc *nats.Conn, log *slog.Logger, reg prometheus.Registerer) (*rulestore.Store, error) {
		store, err := rulestore.New(nc, rulestore.Config{Replicas: replicas, CopyDir: dir, Logger: log, Registerer: reg})
		p.Troubles("controller", func() []error { return store.Troubles(status.Recently) })
		return store, err
	})
}

// provideLimiter closes the limiter after the roles have drained, so that its
// last report has their last requests.
func provideLimiter(flags app.NATSFlags, cfg enforcement.Config) fx.Option {
	return fx.Provide(func(p *app.Process, log *slog.Logger, reg prometheus.Registerer) (*enforcement.Limiter, error) {
		cfg.NATS, cfg.NATSOptions, cfg.Logger = flags.NATS, append(flags.Options(), p.AnnounceOn(cfg.Zone)), log
		limiter, err := enforcement.New(cfg)
		if err != nil {
			return nil, err
		}
		p.Defer(func() {
			if err := limiter.Close(); err != nil {
				log.Warn("closing the limiter", "error", err)
			}
		})
		return limiter, reg.Register(limiter.Collector())
	})
}
