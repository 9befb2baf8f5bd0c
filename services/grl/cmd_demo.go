package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/grl/grl/loadtest/demo"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type demoCmd struct {
	Stay   bool   `help:"Keep a few services' traffic going, and serve the console until interrupted."`
	Listen string `default:"127.0.0.1:8429" help:"Address of the console, with --stay."`
	output.Flags
}

func (c *demoCmd) Run(ctx context.Context, env *app.Env) error {
	script := demo.Surge()
	var display demo.Display
	if !c.JSON {
		display = demo.NewDisplay(env.Stdout, script)
	}
	// Dozens of limiters each announcing that they fail open would tear the chart.
	log := slog.New(slog.DiscardHandler)
	if env.Log.Enabled(ctx, slog.LevelDebug) {
		log = env.Log
	}
	if c.Stay && c.JSON {
		return errors.New("--stay has no report for --json to print")
	} else if c.Stay {
		return c.stay(ctx, env, log)
	}

	fmt.Fprintf(env.Stderr, "Starting NATS, aggregators, controllers and limiters. The demo takes %v.\n", script.Duration())
	report, err := demo.Run(ctx, script, display, log)
	switch {
	case ctx.Err() != nil:
		return nil // Ctrl-C is a fine way to leave a demo.
	case err != nil:
		return err
	case c.JSON:
		return output.JSON(env.Stdout, report)
	}
	_, err = fmt.Fprintf(env.Stdout, "\n%s", report)
	return err
}
