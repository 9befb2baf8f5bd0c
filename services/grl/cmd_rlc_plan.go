package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/streams/rulestore"
)

// planningFlags are for the commands that plan once.
type planningFlags struct {
	Data string `placeholder:"DIR" help:"Read history from this folder of grl standalone or grl history, not over NATS."`
	app.NATSFlags
}

// A planning is Plan, Sync or Draft.
type planning func(*configurator.Configurator, context.Context) (*configurator.Plan, error)

// plan runs one planning. store may be nil for a draft. A plan may come with an error.
func (f planningFlags) plan(ctx context.Context, policies string, cfg configurator.Config, store *rulestore.Store, do planning) (*configurator.Plan, error) {
	history, closeHistory, err := openHistory(f.Data, f.NATSFlags, "rlc")
	if err != nil {
		return nil, err
	}
	defer closeHistory()
	rlc, err := configurator.New(cfg, policies, history, store, nil, nil)
	if err != nil {
		return nil, err
	}
	plan, err := do(rlc, ctx)
	if plan == nil || plan.HistoryError == "" {
		return plan, err
	}
	// Quotas alone can do without history.
	if len(plan.Services) == 0 || slices.ContainsFunc(plan.Services, func(s configurator.ServicePlan) bool { return s.Stale }) {
		err = errors.Join(err, fmt.Errorf("the plan is not complete, because history cannot be read: %s", plan.HistoryError))
	}
	return plan, err
}

type rlcPlanCmd struct {
	Policies string `required:"" placeholder:"PATH" help:"Policy file, or a folder of them."`
	NoStore  bool   `help:"Plan as if there were no rules yet. With --data, this needs no server."`
	output.Flags
	planningFlags
}

func (c *rlcPlanCmd) Run(ctx context.Context, env *app.Env) error {
	if _, err := loadPolicies(c.Policies); err != nil {
		return err
	}
	var store *rulestore.Store
	do := (*configurator.Configurator).Draft
	if !c.NoStore {
		stored, nc, err := openRuleStore(c.NATSFlags, "rlc plan")
		if err != nil {
			return fmt.Errorf("%w; to plan with no server, give --data and --no-store", err)
		}
		defer nc.Close()
		store, do = stored, (*configurator.Configurator).Plan
	}
	plan, err := c.plan(ctx, c.Policies, configurator.Config{}, store, do)
	if plan == nil {
		return err
	}
	if c.JSON {
		return errors.Join(err, output.JSON(env.Stdout, plan))
	}
	return errors.Join(err, printPlan(env.Stdout, plan, fmt.Sprintf("Changes planned: %d. Nothing was written.", plan.Changes())))
}

type rlcApplyCmd struct {
	Policies string `required:"" placeholder:"PATH" help:"Policy file, or a folder of them."`
	authorFlags
	output.Flags
	planningFlags
}

func (c *rlcApplyCmd) Run(ctx context.Context, env *app.Env) error {
	if _, err := loadPolicies(c.Policies); err != nil {
		return err
	}
	store, nc, err := openRuleStore(c.NATSFlags, "rlc apply")
	if err != nil {
		return err
	}
	defer nc.Close()
	plan, err := c.plan(ctx, c.Policies, configurator.Config{Author: c.author()}, store, (*configurator.Configurator).Sync)
	if plan == nil {
		return err
	}
	if c.JSON {
		return errors.Join(err, output.JSON(env.Stdout, plan))
	}
	written := 0
	for i := range plan.Services {
		if s := &plan.Services[i]; s.Applied {
			written += len(s.Changes)
		} else if len(s.Changes) > 0 {
			s.Notes = append(s.Notes, "these changes were NOT written")
		}
	}
	return errors.Join(err, printPlan(env.Stdout, plan, fmt.Sprintf("Changes written: %d of %d.", written, plan.Changes())))
}

func printPlan(w io.Writer, plan *configurator.Plan, summary string) error {
	var text strings.Builder
	for _, s := range plan.Services {
		text.WriteString(output.Text(s.Service))
		if s.Unchanged > 0 {
			fmt.Fprintf(&text, " (%d unchanged)", s.Unchanged)
		}
		text.WriteString("\n" + describeChanges(s.Changes))
		for _, note := range s.Notes {
			fmt.Fprintf(&text, "  note: %s\n", output.Text(note))
		}
	}
	if len(plan.Services) == 0 && plan.HistoryError == "" {
		text.WriteString("No service in history matches a policy.\n")
	}
	_, err := fmt.Fprintln(w, text.String()+summary)
	return err
}

func describeChanges(changes []configurator.Change) string {
	var text strings.Builder
	for _, c := range changes {
		sign, effect := "~", describeRule(c.After)
		switch before := describeRule(c.Before); {
		case c.Before == nil:
			sign = "+"
		case c.After == nil:
			sign, effect = "-", before
		case before != effect:
			effect = before + " -> " + effect
		}
		fmt.Fprintf(&text, "  %s %s %s: %s\n      %s\n", sign, c.Action, output.Text(c.Rule), effect, output.Text(c.Reason))
	}
	return text.String()
}

// describeRule gives what a change can alter: the limit, and where it drops.
func describeRule(r *schema.Rule) string {
	if r == nil {
		return ""
	}
	limit := output.Rate(r.Limit)
	if r.Schedule != nil {
		limit = output.Rate(slices.Min(r.Schedule.Limits)) + ".." + limit
	}
	switch {
	case r.Mode == schema.ModeShadow:
		return limit + " shadow"
	case len(r.EnforceIn) > 0:
		return limit + " enforced in " + commas(r.EnforceIn)
	}
	return limit + " enforced"
}
