package main

import (
	"context"
	"fmt"
	"io"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

// changeFlags belong to each command by which a person changes rules.
type changeFlags struct {
	authorFlags
	Reason string `help:"Why; it is stored with the change."`
	DryRun bool   `env:"-" help:"Show the change and what it would drop, and write nothing."`
	previewFlags
}

type previewFlags struct {
	Preview bool `default:"true" negatable:"" help:"Listen for 1.3 s, and show the effect on current traffic. No write waits for it."`
	output.Flags
	app.NATSFlags
}

func (f changeFlags) editor(store *rulestore.Store) ruleops.Editor {
	return ruleops.Editor{Store: store, Author: f.author(), Reason: f.Reason, DryRun: f.DryRun}
}

// report prints the changes, and then their effect on current traffic.
func (f changeFlags) report(ctx context.Context, env *app.Env, nc *nats.Conn, changes []ruleops.Change) error {
	return f.reportApplied(ctx, env, nc, ruleops.Applied{Changes: changes})
}

func (f changeFlags) reportApplied(ctx context.Context, env *app.Env, nc *nats.Conn, applied ruleops.Applied) error {
	changes := applied.Changes
	if !f.JSON {
		if err := printChanges(env.Stdout, applied, !f.DryRun); err != nil {
			return err
		}
	}
	if f.Preview {
		if err := ruleops.ListenAndPredict(ctx, nc, changes); err != nil && f.DryRun {
			return err
		} else if err != nil {
			fmt.Fprintf(env.Stderr, "The change is stored, but its effect cannot be shown: %s\n", output.Text(err.Error()))
		}
	}
	// Last, so that they stay on the screen.
	defer func() {
		for _, c := range changes {
			printWarning(env.Stderr, c.Warning)
		}
	}()
	if f.JSON {
		return output.JSON(env.Stdout, struct {
			ruleops.Applied
			Written bool `json:"applied"`
		}{applied, !f.DryRun})
	}
	return printPreviews(env.Stdout, changes)
}

func printWarning(w io.Writer, warning string) {
	if warning != "" {
		fmt.Fprintln(w, output.Text(warning))
	}
}
