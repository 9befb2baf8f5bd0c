package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
)

type rlcExportCmd struct {
	Policies string `placeholder:"PATH" help:"Work the rules out from these policies and history, and leave the rule store alone."`
	Service  string `placeholder:"NAME" help:"Export only this service."`
	Enforce  bool   `help:"Write every rule as enforced. Otherwise each keeps its stage, and a new one is shadow."`
	output.Flags
	planningFlags
}

func (c *rlcExportCmd) Run(ctx context.Context, env *app.Env) error {
	rules, err := c.rules(ctx, env.Log)
	if err != nil {
		return err // part of an export, once applied, would remove the other rules
	}
	if len(rules) == 0 {
		return errors.New("there are no generated rules to export; grl rlc plan says what the policies would generate")
	}
	var services []ruleops.FileService
	for i, r := range rules {
		if i == 0 || r.Service != rules[i-1].Service {
			services = append(services, ruleops.FileService{Service: r.Service})
		}
		if c.Enforce {
			r.Mode, r.EnforceIn = schema.ModeEnforce, nil
		}
		last := &services[len(services)-1]
		last.Rules = append(last.Rules, ruleops.FileRule{Rule: r.Rule, Reason: r.Reason})
	}
	if c.JSON {
		return output.JSON(env.Stdout, struct {
			Services []ruleops.FileService `json:"services"`
		}{services})
	}
	file, err := ruleops.YAML(nil, services...)
	if err != nil {
		return fmt.Errorf("%w; export a file for each --service", err)
	}
	_, err = env.Stdout.Write(file)
	return err
}

// rules returns them in order of service.
func (c *rlcExportCmd) rules(ctx context.Context, log *slog.Logger) (rules []configurator.RuleStatus, err error) {
	if c.Policies == "" {
		return generatedRules(ctx, c.NATSFlags, c.Service)
	}
	if _, err := loadPolicies(c.Policies); err != nil {
		return nil, err
	}
	plan, err := c.plan(ctx, c.Policies, configurator.Config{}, nil, (*configurator.Configurator).Draft)
	if err != nil {
		return nil, err
	}
	for _, s := range plan.Services {
		if c.Service != "" && s.Service != c.Service {
			continue
		}
		for _, note := range s.Notes {
			log.Warn("planned with a caveat", "service", s.Service, "note", note)
		}
		// In a draft, each change adds a rule.
		for _, change := range s.Changes {
			r := configurator.RuleStatus{Service: s.Service}
			r.Rule, r.Reason = *change.After, change.Reason
			rules = append(rules, r)
		}
	}
	return rules, nil
}
