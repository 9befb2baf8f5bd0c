package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/ruleops"
)

type pruneFlags struct {
	Prune  bool   `env:"-" help:"Also clear the services that this path once gave and no longer has."`
	Origin string `env:"-" placeholder:"NAME" help:"What the path is known by. The default is its git repository and its place in that, or else this host and its absolute name."`
}

type rulesDiffCmd struct {
	rulePath
	pruneFlags
	ExitCode bool `help:"Exit with 3 if anything differs, or a service is left behind."`
	previewFlags
}

func (c *rulesDiffCmd) Run(ctx context.Context, env *app.Env) error {
	dry := rulesApplyCmd{rulePath: c.rulePath, pruneFlags: c.pruneFlags, changeFlags: changeFlags{DryRun: true, previewFlags: c.previewFlags}}
	applied, err := dry.apply(ctx, env)
	if err == nil && c.ExitCode && applied.Differs() {
		return differences("the stored rules differ from " + c.Path)
	}
	return err
}

type rulesApplyCmd struct {
	rulePath
	pruneFlags
	Force bool `env:"-" help:"Overwrite a stored document that is malformed or from a newer grl."`
	changeFlags
}

func (c *rulesApplyCmd) Run(ctx context.Context, env *app.Env) error {
	_, err := c.apply(ctx, env)
	return err
}

func (c *rulesApplyCmd) apply(ctx context.Context, env *app.Env) (ruleops.Applied, error) {
	sets, problems := c.load()
	if problems != nil {
		return ruleops.Applied{}, fmt.Errorf("the rules are not valid, so nothing was applied:\n%w", problems)
	}
	origin, err := ruleops.OriginOf(c.Path, c.Origin)
	if err != nil {
		return ruleops.Applied{}, err
	}
	store, nc, err := openRuleStore(c.NATSFlags, "rules apply")
	if err != nil {
		return ruleops.Applied{}, err
	}
	defer nc.Close()

	editor := c.editor(store)
	editor.Force = c.Force
	applied, err := editor.Apply(ctx, origin, sets, c.Prune)
	return applied, errors.Join(err, c.reportApplied(ctx, env, nc, applied))
}
