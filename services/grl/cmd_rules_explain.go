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
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
)

type rulesExplainCmd struct {
	Service   string `required:"" help:"The service."`
	Caller    string `help:"One caller, by its exact name. The default is all."`
	Procedure string `help:"One procedure, by its exact name. The default is all."`
	output.Flags
	app.NATSFlags
}

func (c *rulesExplainCmd) Run(ctx context.Context, env *app.Env) error {
	if strings.HasSuffix(c.Caller, "*") || strings.HasSuffix(c.Procedure, "*") {
		return errors.New("explain takes exact names, not patterns; leave the flag out to see every caller or procedure")
	}
	store, nc, err := openRuleStore(c.NATSFlags, "rules explain")
	if err != nil {
		return err
	}
	defer nc.Close()
	doc, unreadable := store.Get(ctx, c.Service)
	if ruleops.ReadFailed(unreadable) {
		return unreadable
	}
	traffic, err := live.Listen(ctx, nc, c.Service)
	if err != nil {
		return err
	}
	e := ruleops.Explain(time.Now(), doc, traffic[0], c.Caller, c.Procedure)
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
	p.line("")
	var rows [][]string
	for _, b := range e.Traffic {
		enforced, shadow := live.DroppedBy(b.Ratio)
		rows = append(rows, []string{
			string(b.Zone), b.Caller, b.Procedure, output.RoughRate(b.Offered), fmt.Sprintf("%.3f", b.Drop), output.RoughRate(b.Dropped), cmp.Or(enforced, "-"),
			fmt.Sprintf("%.3f", b.ShadowDrop), output.RoughRate(b.ShadowDropped), cmp.Or(shadow, "-"),
		})
	}
	if len(rows) == 0 {
		p.line("No such traffic was heard. If there should be some, grl status shows which zones report.")
	} else {
		p.buckets([]string{"ZONE", "CALLER", "PROCEDURE", "OFFERED", "RATIO", "DROPPED", "BY", "SHADOW RATIO", "WOULD DROP", "BY"}, rows)
	}
	return p.print(w)
}

func (p *ruleText) explainedRules(e ruleops.Explanation) {
	var rows [][]string
	for i, r := range e.Rules {
		var offered []string
		for _, place := range slices.Sorted(maps.Keys(r.Offered)) {
			offered = append(offered, place+"="+output.RoughRate(r.Offered[place]))
		}
		rows = append(rows, slices.Concat([]string{strconv.Itoa(i + 1)}, ruleRow(e.Service, r.Rule)[1:], []string{cmp.Or(commas(offered), "0/s")}))
	}
	p.table(slices.Concat([]string{"ORDER"}, ruleHeader[1:], []string{"MATCHES"}), rows)
	p.line("")
	for _, r := range e.Rules {
		p.line("%s: %s, %s", r.Name, r.Source, ruleops.Provenance(r.Changed, r.Author, r.Reason))
	}
}
