package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
)

type rulesExplainCmd struct {
	Values []string `arg:"" optional:"" sep:"none" name:"name=value" help:"Attributes of the request, as for --attribute."`

	Service   string     `required:"" help:"The service."`
	Caller    string     `help:"One caller, by its exact name. The default is all."`
	Procedure string     `help:"One procedure, by its exact name. The default is all."`
	At        app.Moment `placeholder:"TIME" help:"Look back at the minute in which this time falls: who was dropped, and by which rule."`
	For       app.Period `placeholder:"LENGTH" help:"With --at, look at this long from that time on."`
	attributeFlags
	output.Flags
	app.NATSFlags
}

func (c *rulesExplainCmd) Run(ctx context.Context, env *app.Env) error {
	if strings.HasSuffix(c.Caller, "*") || strings.HasSuffix(c.Procedure, "*") {
		return errors.New("explain takes exact names, not patterns; leave the flag out to see every caller or procedure")
	}
	attributes, err := c.given(c.Values...)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(attributes, func(g ruleops.Given) bool { return g.Name == "" }) {
		return errors.New("an attribute needs a name and a value, as in method=POST")
	}
	if c.At.IsZero() && c.For.Duration != 0 {
		return errors.New("--for needs --at, the time from which to look")
	}
	store, nc, err := openRuleStore(c.NATSFlags, "rules explain")
	if err != nil {
		return err
	}
	defer nc.Close()
	if !c.At.IsZero() {
		return c.lookBack(ctx, env, historyapi.New(nc), attributes)
	}
	doc, unreadable := store.Get(ctx, c.Service)
	if ruleops.ReadFailed(unreadable) {
		return unreadable
	}
	traffic, err := live.Listen(ctx, nc, c.Service)
	if err != nil {
		return err
	}
	e := ruleops.Explain(time.Now(), doc, traffic[0], c.Caller, c.Procedure, attributes...)
	defer printWarning(env.Stderr, e.Warning)
	if c.JSON {
		return errors.Join(unreadable, output.JSON(env.Stdout, e))
	}
	return errors.Join(unreadable, printExplanation(env.Stdout, e))
}

func printExplanation(w io.Writer, e ruleops.Explanation) error {
	var p ruleText
	if len(e.Rules) == 0 {
		p.line("No rule of %s matches.", e.Service)
	} else {
		p.explainedRules(e)
	}
	for _, name := range e.Excepted {
		p.line("%s: does not apply, because of an exception.", name)
	}
	p.line("")
	var rows [][]string
	for _, b := range e.Traffic {
		rows = append(rows, []string{
			string(b.Zone), b.Caller, b.Procedure, output.RoughRate(b.Offered), fmt.Sprintf("%.3f", b.Drop), output.RoughRate(b.Dropped), causes(b.Causes, false),
			fmt.Sprintf("%.3f", b.ShadowDrop), output.RoughRate(b.ShadowDropped), causes(b.Causes, true),
		})
	}
	if len(rows) == 0 {
		p.line("No such traffic was heard. If there should be some, grl status shows which zones report.")
	} else {
		p.buckets([]string{"ZONE", "CALLER", "PROCEDURE", "OFFERED", "RATIO", "DROPPED", "BY", "SHADOW RATIO", "WOULD DROP", "BY"}, rows)
	}
	return p.print(w)
}

func causes(all []live.Cause, shadow bool) string {
	var names []string
	for _, c := range all {
		if c.Shadow == shadow {
			names = append(names, ruleLabel(c.Rule, c.Quota))
		}
	}
	return cmp.Or(strings.Join(names, " and "), "-")
}

func (p *ruleText) explainedRules(e ruleops.Explanation) {
	var rows [][]string
	for i, r := range e.Rules {
		var offered []string
		for _, place := range slices.Sorted(maps.Keys(r.Offered)) {
			label := place + "="
			if r.Quota != nil {
				label = "at most "
			}
			offered = append(offered, label+output.RoughRate(r.Offered[place]))
		}
		rows = append(rows, slices.Concat([]string{strconv.Itoa(i + 1)}, ruleRow(e.Service, r.Rule, time.Now())[1:], []string{cmp.Or(commas(offered), "0/s")}))
	}
	p.table(slices.Concat([]string{"ORDER"}, ruleHeader[1:], []string{"MATCHES"}), rows)
	p.line("")
	for _, r := range e.Rules {
		p.line("%s: %s, %s", r.Name, r.Source, ruleops.Provenance(r.Changed, r.Author, r.Reason))
		if len(r.DependsOn) > 0 {
			p.line("  It also goes by %s; give --attribute NAME=VALUE to narrow this down.", commas(r.DependsOn))
		}
	}
}
