package main

import (
	"context"
	"io"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/grl/grl/loadtest/tour"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type rlcDemoCmd struct {
	output.Flags
}

func (c *rlcDemoCmd) Run(ctx context.Context, env *app.Env) error {
	signal.Ignore(syscall.SIGPIPE) // Under head or less it must live to remove its folder.
	story := env.Stdout
	if c.JSON {
		story = env.Stderr
	}
	report, err := tour.Run(ctx, func(ctx context.Context, args []string, stdout, stderr io.Writer) int {
		return run(ctx, args, stdout, stderr, kong.PostBuild(ignoreVariables))
	}, story)
	switch {
	case ctx.Err() != nil:
		return nil // Ctrl-C is a fine way to leave a demo.
	case err == nil && c.JSON:
		return output.JSON(env.Stdout, report)
	}
	return err
}

// ignoreVariables keeps a setting such as GRL_KAFKA from joining the demo to a real fleet.
func ignoreVariables(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			flag.Envs = []string{"-"}
		}
		return next(nil)
	})
}
