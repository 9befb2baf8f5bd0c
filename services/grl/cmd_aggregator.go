package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.uber.org/fx"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/aggregator"
	"github.com/grl/grl/services/internal/app"
)

type aggregatorCmd struct {
	Zone   string `required:"" placeholder:"REGION/ZONE" help:"Zone whose counts to sum, such as us/a."`
	Shard  string `default:"0/1" placeholder:"I/N" help:"Sum part I of N of the zone's clients; I starts at 0."`
	Listen string `default:"127.0.0.1:8421" help:"Address of /metrics, /healthz and /readyz."`
	app.NATSFlags

	config aggregator.Config
}

func (c *aggregatorCmd) Run(ctx context.Context, env *app.Env) (err error) {
	if c.config.Zone, err = schema.ParseZone(c.Zone); err != nil {
		return err
	}
	if c.config.Shard, c.config.Shards, err = parseShard(c.Shard); err != nil {
		return err
	}
	return app.Run(ctx, env, c.parts())
}

func (c *aggregatorCmd) parts() fx.Option {
	return fx.Options(app.Admin(c.Listen), app.NATS(c.NATSFlags, "aggregator"), aggregatorRole(c.config))
}

func aggregatorRole(cfg aggregator.Config) fx.Option {
	return fx.Options(fx.Supply(cfg), app.Role[*aggregator.Service]("aggregator", aggregator.New))
}

// parseShard reads I/N. The aggregator checks the range.
func parseShard(s string) (part, parts int, err error) {
	before, after, _ := strings.Cut(s, "/")
	part, partErr := strconv.Atoi(strings.TrimSpace(before))
	parts, partsErr := strconv.Atoi(strings.TrimSpace(after))
	if partErr != nil || partsErr != nil || parts < 1 {
		return 0, 0, fmt.Errorf("shard %q: want I/N with I from 0 to N-1, such as 0/2 or 1/2", s)
	}
	return part, parts, nil
}
