package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/grl/grl/services/internal/app"
)

type rulesDiffCmd struct {
	rulePath
	previewFlags
}

func (c *rulesDiffCmd) Run(ctx context.Context, env *app.Env) error {
	apply := rulesApplyCmd{rulePath: c.rulePath, changeFlags: changeFlags{DryRun: true, previewFlags: c.previewFlags}}
	return apply.Run(ctx, env)
}

type rulesApplyCmd struct {
	rulePath
	Force bool `env:"-" help:"Overwrite a stored document that is malformed or from a newer grl."`
	changeFlags
}

func (c *rulesApplyCmd) Run(ctx context.Context, env *app.Env) error {
	sets, problems := c.load()
	if problems != nil {
		return fmt.Errorf("the rules are not valid, so nothing was applied:\n%w", problems)
	}
	store, nc, err := openRuleStore(c.NATSFlags, "rules apply")
	if err != nil {
		return err
	}
	defer nc.Close()

	editor := c.editor(store)
	editor.Force = c.Force
	changes, err := editor.Apply(ctx, sets)
	return errors.Join(err, c.report(ctx, env, nc, changes))
}
