package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type loadCmd struct {
	output.Flags
	Target       []string      `required:"" placeholder:"URL" help:"Server to send to. Repeat it to share the rate equally among several."`
	AllowRemote  bool          `env:"-" help:"Let a target be beyond loopback. Send only to servers of your own."`
	Rate         loadRate      `default:"100" help:"Requests a second over all targets, or a rate such as 600/min."`
	For          time.Duration `default:"10s" help:"How long to send, up to 1h."`
	Caller       string        `placeholder:"NAME" help:"Caller to send as. Without it, no caller header is sent."`
	CallerHeader string        `default:"Rpc-Caller" help:"Header that carries the caller."`
	Path         []string      `sep:"none" help:"Path to request. Repeat it to take several in turn."`
	Poisson      bool          `help:"Space requests at random, not evenly."`
	Seed         uint64        `default:"1" help:"Seed of the random spacing."`
}

// A loadRate is a rate, or any plain number: scripts write one and a half as
// 1.500, which a limit may not be, since it could mean fifteen hundred.
type loadRate float64

func (r *loadRate) UnmarshalText(text []byte) error {
	rate, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		rate, err = units.ParseRate(string(text))
	}
	*r = loadRate(rate)
	return err
}

func (c *loadCmd) plan() load.Plan {
	plan := load.Plan{Poisson: c.Poisson, Seed: c.Seed, CallerHeader: c.CallerHeader, AllowRemote: c.AllowRemote}
	for _, target := range c.Target {
		steps := load.Steady(float64(c.Rate)/float64(len(c.Target)), c.For)
		plan.Streams = append(plan.Streams, load.Stream{Target: target, Caller: c.Caller, Paths: c.Path, Steps: steps})
	}
	return plan
}

// Run prints what was measured even if it is interrupted, or requests fail.
func (c *loadCmd) Run(ctx context.Context, env *app.Env) error {
	if !(c.Rate > 0 && c.Rate <= load.MaxRate) {
		return fmt.Errorf("--rate %v: want more than 0 and at most %d", c.Rate, load.MaxRate)
	}
	run, err := load.Start(ctx, c.plan())
	if err != nil {
		return err
	}
	env.Log.Info("sending", "rate", float64(c.Rate), "for", c.For)
	report := run.Wait()

	seconds := report.Series()
	if c.JSON {
		err = output.JSON(env.Stdout, report)
	} else {
		_, err = io.WriteString(env.Stdout, seconds.String())
	}
	return cmp.Or(err, seconds.Total().Err())
}
