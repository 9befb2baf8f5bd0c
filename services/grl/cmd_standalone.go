package main

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/services/aggregator"
	"github.com/grl/grl/services/controller"
	"github.com/grl/grl/services/history"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/archiver"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/rulefiles"
	"github.com/grl/grl/streams/archive"
	"github.com/grl/grl/streams/embedded"
	"github.com/grl/grl/streams/rulestore"
)

type standaloneCmd struct {
	Rules         string     `placeholder:"PATH" help:"Rule file or folder to apply, and to apply again when it changes."`
	Policies      string     `placeholder:"PATH" help:"Policy file or folder. With it the configurator runs too, and follows changes to it."`
	RLCInterval   app.Period `name:"rlc-interval" default:"1h" help:"Time between the configurator's plans."`
	Data          string     `default:"./grl-data" help:"Folder that keeps the rules and history across restarts."`
	Listen        string     `default:"127.0.0.1:8420" help:"Address of the console, /metrics, /healthz and /readyz."`
	NATSListen    string     `name:"nats-listen" default:"127.0.0.1:4222" help:"Address of the embedded NATS server."`
	NATSConfig    string     `name:"nats-config" type:"existingfile" placeholder:"FILE" help:"NATS config file that gives that server TLS, users and permissions."`
	MonitorListen string     `default:"127.0.0.1:8222" help:"Address of the NATS monitoring pages; empty for none."`
	consoleFlags
	quotaFlags
	retentionFlags
	streamFlags
	app.KafkaFlags
	topicFlags

	stream   *archive.Limits
	archiver *archiver.Config // nil without Kafka
}

func (c *standaloneCmd) Run(ctx context.Context, env *app.Env) (err error) {
	if err := c.setAccess(c.Listen, env); err != nil {
		return err
	}
	if c.stream, err = c.limits(0); err != nil {
		return err
	}
	if c.Kafka != "" {
		cfg, err := c.archiverConfig(c.KafkaFlags)
		if err != nil {
			return err
		}
		cfg.Guest = true
		c.archiver = &cfg
	}
	return app.Run(ctx, env, c.parts())
}

func (c *standaloneCmd) parts() fx.Option {
	return fx.Options(
		c.admin(c.Listen),
		app.EmbeddedNATS(embedded.Config{
			Listen: c.NATSListen, MonitorListen: c.MonitorListen, DataDir: c.Data, File: c.NATSConfig,
			Checked: append(rulestore.CopiedStreams(c.Data), archive.Stream),
		}, "standalone"),
		copiedRuleStore(1, c.Data),
		ruleFilesRole(c.Rules),
		// Roles stop in reverse, so each hands its last seconds to one that still runs.
		c.archiveRoles(),
		controllerRole(controller.Config{Counters: c.counters(1)}),
		aggregatorRole(aggregator.Config{Archive: c.stream}),
		configuratorRole(c.Policies, configurator.Config{Interval: c.RLCInterval.Duration, Guest: true}),
		c.consoleRole(ownMonitor(c.MonitorListen)...),
	)
}

func (c *standaloneCmd) archiveRoles() fx.Option {
	cfg := history.Config{Dir: c.Data, Store: c.storeConfig(), Guest: true}
	if c.archiver == nil {
		return historyRole(cfg)
	}
	cfg.Kafka = &c.archiver.Kafka
	return fx.Options(historyRole(cfg), archiverRole(*c.archiver))
}

func ruleFilesRole(path string) fx.Option {
	if path == "" {
		return fx.Options()
	}
	return app.Role[*rulefiles.Watcher]("rule files",
		func(store *rulestore.Store, log *slog.Logger, reg prometheus.Registerer) (*rulefiles.Watcher, error) {
			return rulefiles.New(path, store, log, reg)
		})
}
