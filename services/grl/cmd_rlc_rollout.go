package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

type rlcStatusCmd struct {
	Service string `placeholder:"NAME" help:"Show only this service."`
	output.Flags
	app.NATSFlags
}

func (c *rlcStatusCmd) Run(ctx context.Context, env *app.Env) error {
	rules, err := generatedRules(ctx, c.NATSFlags, c.Service)
	switch {
	case ruleops.ReadFailed(err):
		return err
	case c.JSON:
		return errors.Join(err, output.JSON(env.Stdout, struct {
			Rules []configurator.RuleStatus `json:"rules"`
		}{rules}))
	case len(rules) == 0:
		fmt.Fprintln(env.Stderr, "No generated rules.")
		return err
	}
	return errors.Join(err, printRollouts(env.Stdout, rules))
}

// generatedRules returns those of one service, or of all.
func generatedRules(ctx context.Context, flags app.NATSFlags, service string) ([]configurator.RuleStatus, error) {
	store, nc, err := openRuleStore(flags, "rlc")
	if err != nil {
		return nil, err
	}
	defer nc.Close()
	rules, err := configurator.Status(ctx, store)
	return slices.DeleteFunc(rules, func(r configurator.RuleStatus) bool { return service != "" && r.Service != service }), err
}

func printRollouts(w io.Writer, rules []configurator.RuleStatus) error {
	var rows [][]string
	var reasons footnotes
	for _, r := range rules {
		stage := string(r.State.Stage)
		switch r.State.Stage {
		case rulestore.StageWaiting:
			stage += " for approval"
		case rulestore.StagePartial:
			stage = "enforced in " + commas(r.EnforceIn)
		case rulestore.StageSoaking, rulestore.StageEnforced:
		}
		if outcome := r.Outcome(); outcome != "" {
			stage += ", " + outcome
		}
		rows = append(rows, []string{r.Service, r.Name, output.Rate(r.LimitAt(time.Now())), stage, rfc3339(r.State.Since)})
		reasons.add(r.Service, r.Name, r.Reason, r.Trouble)
	}
	return cmp.Or(output.Table(w, []string{"SERVICE", "RULE", "LIMIT", "STAGE", "SINCE"}, rows), reasons.print(w))
}

type rlcApproveCmd struct {
	Service string `required:"" placeholder:"NAME" help:"Service whose waiting rules to approve."`
	Rule    string `placeholder:"NAME" help:"Take only this rule a step on, even if its soak has failed or is not over."`
	authorFlags
	output.Flags
	app.NATSFlags
}

func (c *rlcApproveCmd) Run(ctx context.Context, env *app.Env) error {
	store, nc, err := openRuleStore(c.NATSFlags, "rlc approve")
	if err != nil {
		return err
	}
	defer nc.Close()
	changes, err := configurator.Approve(ctx, store, c.Service, c.Rule, c.author())
	if err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(env.Stdout, struct {
			Service string                `json:"service"`
			Changes []configurator.Change `json:"changes"`
		}{c.Service, changes})
	}
	_, err = fmt.Fprintf(env.Stdout, "%s\n%s", output.Text(c.Service), describeChanges(changes))
	return err
}
