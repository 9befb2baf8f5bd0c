package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/services/internal/usage"
)

func (c *rulesExplainCmd) lookBack(ctx context.Context, env *app.Env, history usage.History, attributes []ruleops.Given) error {
	if c.At.After(time.Now()) {
		return fmt.Errorf("--at %s is in the future", rfc3339(c.At.Time))
	}
	service, err := findService(ctx, history, c.Service)
	if err != nil {
		return err
	}
	q := ruleops.Question{Service: c.Service, From: c.At.Time, To: c.At.Add(c.For.Duration), Caller: c.Caller, Procedure: c.Procedure, Attributes: attributes}
	if c.For.Duration == 0 {
		q.From = c.At.Truncate(time.Minute)
		q.To = q.From.Add(time.Minute)
	}
	past, err := ruleops.LookBack(ctx, history, q)
	if err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(env.Stdout, past)
	}
	return printPast(env.Stdout, past, service)
}

func printPast(w io.Writer, past ruleops.Past, service usage.Service) error {
	var p ruleText
	p.line("%s from %s to %s", past.Service, rfc3339(past.From), rfc3339(past.To))
	p.line("")
	p.pastRules(past)
	p.line("")
	if len(past.Traffic) == 0 {
		p.line("History has no such traffic then. It has the service from %s to %s.", rfc3339(service.First), rfc3339(service.Latest))
		return p.print(w)
	}
	count := func(n uint64) string { return strconv.FormatUint(n, 10) }
	var rows [][]string
	for _, r := range past.By(func(r usage.Row) string { return r.Caller + "\x00" + r.Procedure }) {
		var dropped, shadowed []string
		for _, d := range r.Drops() {
			rule := cmp.Or(d.Rule, "(not recorded)")
			if d.Dropped > 0 {
				dropped = append(dropped, rule+"="+count(d.Dropped))
			}
			if d.ShadowDropped > 0 {
				shadowed = append(shadowed, rule+"="+count(d.ShadowDropped))
			}
		}
		rows = append(rows, []string{
			r.Caller, r.Procedure, count(r.Offered), count(r.Admitted()),
			count(r.Dropped), cmp.Or(commas(dropped), "-"), count(r.ShadowDropped), cmp.Or(commas(shadowed), "-"),
		})
	}
	p.buckets([]string{"CALLER", "PROCEDURE", "OFFERED", "ADMITTED", "DROPPED", "BY", "WOULD DROP", "BY"}, rows)
	if gap := past.Gap(); gap != "" {
		p.line("")
		p.line("%s", gap)
	}
	return p.print(w)
}

func (p *ruleText) pastRules(past ruleops.Past) {
	if len(past.Rules) == 0 {
		p.line("History knows of no rule that matched then.")
		return
	}
	var rows [][]string
	for _, v := range past.Rules {
		at := slices.MaxFunc([]time.Time{past.From, v.Changed}, time.Time.Compare)
		until := "-"
		if !v.Until.IsZero() {
			until = rfc3339(v.Until)
		}
		rows = append(rows, append(ruleRow(past.Service, v.Rule, at)[1:], rfc3339(v.Changed), until))
	}
	p.table(slices.Concat(ruleHeader[1:], []string{"FROM", "UNTIL"}), rows)
	p.line("")
	for _, v := range past.Rules {
		p.line("%s: %s, %s", v.Name, v.Source, ruleops.Provenance(v.Changed, v.Author, v.Reason))
	}
}
