package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

type rulesListCmd struct {
	Service string `help:"Show only this service."`
	output.Flags
	app.NATSFlags
}

func (c *rulesListCmd) Run(ctx context.Context, env *app.Env) error {
	store, nc, err := openRuleStore(c.NATSFlags, "rules list")
	if err != nil {
		return err
	}
	defer nc.Close()
	services, unreadable := ruleops.List(ctx, store, c.Service)
	if ruleops.ReadFailed(unreadable) {
		return unreadable
	} else if unreadable != nil {
		unreadable = fmt.Errorf("listed the last good rules, which stay in force, in place of:\n%w", unreadable)
	}
	switch {
	case c.JSON:
		err = output.JSON(env.Stdout, struct {
			Services []ruleops.ListedService `json:"services"`
		}{services})
	case len(services) == 0:
		fmt.Fprintln(env.Stderr, "No rules.")
	default:
		err = printStoredRules(env.Stdout, services)
	}
	return errors.Join(unreadable, err)
}

var ruleHeader = []string{"SERVICE", "RULE", "CALLERS", "PROCEDURES", "LIMIT", "SCOPE", "MODE", "OPTIONS"}

func printStoredRules(w io.Writer, services []ruleops.ListedService) error {
	var rows [][]string
	var reasons footnotes
	for _, s := range services {
		for _, e := range s.Rules {
			if e.Source == rulestore.SourceRLC {
				reasons.add(s.Service, e.Name, e.Reason)
			}
			rows = append(rows, append(ruleRow(s.Service, e.Rule, time.Now()), string(e.Source), e.Changed.Format(time.RFC3339), cmp.Or(e.Author, "-")))
		}
	}
	return cmp.Or(output.Table(w, slices.Concat(ruleHeader, []string{"SOURCE", "CHANGED", "BY"}), rows), reasons.print(w))
}

func printRuleSets(w io.Writer, sets []schema.RuleSet) error {
	var rows [][]string
	for _, set := range sets {
		if len(set.Rules) == 0 {
			rows = append(rows, []string{set.Service, "(no rules)", "-", "-", "-", "-", "-", "-"})
		}
		for _, rule := range set.Rules {
			rows = append(rows, ruleRow(set.Service, rule, time.Now()))
		}
	}
	return output.Table(w, ruleHeader, rows)
}

func ruleRow(service string, r schema.Rule, now time.Time) []string {
	var options []string
	option := func(key, value string) {
		if value != "" {
			options = append(options, key+"="+value)
		}
	}
	option("per", ruleops.Per(&r))
	if q := r.Quota; q != nil {
		option("descriptor", commas(q.Descriptor))
		option("replaces", commas(q.Replaces))
		option("match", ruleops.Conditions(q.Match, commas))
		if q.Counts == schema.CountsRequests {
			option("counts", string(q.Counts))
		}
	}
	option("except", ruleops.Exceptions(r.Except, commas))
	option("where", commas(r.Where))
	option("enforce_in", commas(r.EnforceIn))
	if r.Shed == schema.ShedFair {
		option("shed", string(r.Shed))
	}
	if len(r.Priority) > 0 {
		option("tiers", strconv.Itoa(len(r.Priority)))
	}
	if r.Expired(now) {
		option("expired", r.Expires.Format(time.RFC3339))
	} else if !r.Expires.IsZero() {
		option("expires", r.Expires.Format(time.RFC3339))
	}
	if s := r.Schedule; s != nil {
		option("schedule", output.Rate(slices.Min(s.Limits))+".."+output.Rate(r.Limit))
	}
	return []string{
		service, r.Name, cmp.Or(commas(r.Callers), "*"), cmp.Or(commas(r.Procedures), "*"),
		ruleops.Amount(&r, now), string(r.Scope), string(r.Mode), cmp.Or(strings.Join(options, " "), "-"),
	}
}
