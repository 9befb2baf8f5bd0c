package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/streams/rulestore"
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
	desk, err := openRuleDesk(c.NATSFlags, "rules apply")
	if err != nil {
		return err
	}
	defer desk.close()

	by, verb := c.change(rulestore.SourceFile), "applied"
	if by.Force = c.Force; c.DryRun {
		verb = "could apply"
	}
	changes := []ruleChange{}
	var failures error
	for _, set := range sets {
		change, err := c.edit(ctx, desk, set.Service, by, func(rulestore.Document) ([]schema.Rule, error) { return set.Rules, nil })
		if err == nil {
			changes = append(changes, change)
			continue
		}
		if errors.Is(err, rulestore.ErrUnreadable) {
			err = fmt.Errorf("%w (apply --force overwrites it)", err)
		}
		if failures = errors.Join(failures, err); storeFailed(err) && !errors.Is(err, rulestore.ErrRefused) {
			break // The store is gone, and each further service would wait for it.
		}
	}
	if failures != nil {
		failures = fmt.Errorf("%s %d of %d services:\n%w", verb, len(changes), len(sets), failures)
	}
	return errors.Join(failures, c.report(ctx, env, desk, changes, !c.DryRun))
}
