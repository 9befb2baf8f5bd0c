package main

import (
	"context"
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/streams/rulestore"
)

type rlcRunCmd struct {
	Policies      string     `required:"" placeholder:"PATH" help:"Policy file, or a folder of them. Changes to it are followed."`
	Interval      app.Period `default:"1h" help:"Time between plans. Rollouts are checked each minute."`
	Listen        string     `default:"127.0.0.1:8425" help:"Address of /metrics, /healthz and /readyz."`
	StoreReplicas int        `default:"1" help:"NATS servers that hold a copy of the rules, if this process creates the store."`
	app.NATSFlags
}

func (c *rlcRunCmd) Run(ctx context.Context, env *app.Env) error {
	if _, err := loadPolicies(c.Policies); err != nil {
		return err
	}
	return app.Run(ctx, env, c.parts())
}

func (c *rlcRunCmd) parts() fx.Option {
	return fx.Options(
		app.Admin(c.Listen),
		app.NATS(c.NATSFlags, "configurator"),
		ruleStore(c.StoreReplicas),
		configuratorRole(c.Policies, configurator.Config{Interval: c.Interval.Duration}),
	)
}

// configuratorRole is nothing without policies.
func configuratorRole(policies string, cfg configurator.Config) fx.Option {
	if policies == "" {
		return fx.Options()
	}
	return app.Role[*configurator.Configurator]("configurator",
		func(nc *nats.Conn, store *rulestore.Store, log *slog.Logger, reg prometheus.Registerer) (*configurator.Configurator, error) {
			return configurator.New(cfg, policies, historyapi.New(nc), store, log, reg)
		})
}
