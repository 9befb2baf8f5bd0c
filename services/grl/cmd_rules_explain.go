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

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/preview"
	"github.com/grl/grl/streams/rulestore"
)

type rulesExplainCmd struct {
	Service   string `required:"" help:"The service."`
	Caller    string `help:"One caller, by its exact name. The default is all."`
	Procedure string `help:"One procedure, by its exact name. The default is all."`
	output.Flags
	app.NATSFlags
}

type explanation struct {
	Service   string `json:"service"`
	Caller    string `json:"caller,omitempty"`
	Procedure string `json:"procedure,omitempty"`
	// Rules are in the order that they apply.
	Rules []explainedRule `json:"rules"`
	// Traffic has the most dropped first.
	Traffic []explainedBucket `json:"traffic"`
}

type explainedRule struct {
	listedRule
	Shadow bool `json:"shadow"`
	// Offered is what the rule matches in each place that has a budget: a zone,
	// a region, or "global".
	Offered map[string]float64 `json:"offered"`
}

// An explainedBucket has rates a second, and the ratios that are in force.
type explainedBucket struct {
	Zone schema.Zone `json:"zone"`
	schema.Ratio
	Offered       float64 `json:"offered"`
	Dropped       float64 `json:"dropped"`
	ShadowDropped float64 `json:"shadow_dropped"`
}

func (c *rulesExplainCmd) Run(ctx context.Context, env *app.Env) error {
	if strings.HasSuffix(c.Caller, "*") || strings.HasSuffix(c.Procedure, "*") {
		return errors.New("explain takes exact names, not patterns; leave the flag out to see every caller or procedure")
	}
	desk, err := openRuleDesk(c.NATSFlags, "rules explain")
	if err != nil {
		return err
	}
	defer desk.close()
	doc, unreadable := desk.Get(ctx, c.Service)
	if storeFailed(unreadable) {
		return unreadable
	}
	traffic, err := desk.listen(ctx, c.Service)
	if err != nil {
		return err
	}
	e := explanation{Service: c.Service, Caller: c.Caller, Procedure: c.Procedure, Rules: []explainedRule{}, Traffic: []explainedBucket{}}
	e.addRules(time.Now(), doc, traffic[0])
	e.addTraffic(traffic[0])
	defer warnIfUnenforced(env.Stderr, traffic[0], preview.Compare(time.Now(), traffic[0], nil, doc.RuleSet().Rules).After.Dropped)
	if c.JSON {
		return errors.Join(unreadable, output.JSON(env.Stdout, e))
	}
	return errors.Join(unreadable, e.print(env.Stdout))
}

func (e *explanation) addRules(now time.Time, doc rulestore.Document, traffic live.Service) {
	for _, r := range doc.Rules {
		if r.Expired(now) || e.Caller != "" && !r.Callers.Matches(e.Caller) || e.Procedure != "" && !r.Procedures.Matches(e.Procedure) {
			continue
		}
		offered := map[string]float64{}
		for _, z := range traffic.Zones {
			if rate := preview.Counted(&r.Rule, z, e.Caller, e.Procedure); rate > 0 {
				offered[budgetPlace(r.Scope, z.Name)] += rate
			}
		}
		e.Rules = append(e.Rules, explainedRule{listedRule{r, r.LimitAt(now)}, r.Mode == schema.ModeShadow, offered})
	}
	slices.SortFunc(e.Rules, func(a, b explainedRule) int { return match.Compare(a.Rule, b.Rule) })
}

func budgetPlace(scope schema.Scope, zone schema.Zone) string {
	switch scope {
	case schema.ScopeZonal:
		return string(zone)
	case schema.ScopeRegional:
		return zone.Region()
	case schema.ScopeGlobal:
	}
	return string(schema.ScopeGlobal)
}

func (e *explanation) addTraffic(traffic live.Service) {
	// An overflow bucket answers for each name that it holds.
	covers := func(bucket, asked string) bool { return asked == "" || schema.Pattern(bucket).Matches(asked) }
	for _, z := range traffic.Zones {
		buckets := slices.DeleteFunc(slices.Clone(z.Buckets), func(b live.Bucket) bool {
			_, caller := wire.CutMark(b.Caller)
			return !covers(caller, e.Caller) || !covers(b.Procedure, e.Procedure)
		})
		if len(buckets) == 0 && e.Caller != "" && e.Procedure != "" && z.InForce() {
			// What a first request would meet.
			buckets = append(buckets, live.Bucket{Caller: e.Caller, Procedure: e.Procedure, Ratio: z.Ratios.Lookup(e.Caller, e.Procedure)})
		}
		for _, b := range buckets {
			b.Ratio.Caller, b.Ratio.Procedure, b.Ratio.Pattern = b.Caller, b.Procedure, false
			e.Traffic = append(e.Traffic, explainedBucket{z.Name, b.Ratio, b.Rate, b.Dropped, b.ShadowDropped})
		}
	}
	slices.SortStableFunc(e.Traffic, func(a, b explainedBucket) int {
		return cmp.Or(cmp.Compare(b.Drop*b.Offered, a.Drop*a.Offered), cmp.Compare(b.Offered, a.Offered))
	})
}

func (e *explanation) print(w io.Writer) error {
	var p ruleText
	if len(e.Rules) == 0 {
		p.line("No rule of %s matches.", e.Service)
	} else {
		e.printRules(&p)
	}
	p.line("")
	var rows [][]string
	for _, b := range e.Traffic {
		rule := "-"
		if b.Drop > 0 {
			rule = b.Rule
		}
		rows = append(rows, []string{
			string(b.Zone), b.Caller, b.Procedure, roughRate(b.Offered), fmt.Sprintf("%.3f", b.Drop), roughRate(b.Dropped), rule,
			fmt.Sprintf("%.3f", b.ShadowDrop), roughRate(b.ShadowDropped), cmp.Or(b.ShadowRule, "-"),
		})
	}
	if len(rows) == 0 {
		p.line("No such traffic was heard. If there should be some, grl status shows which zones report.")
	} else {
		p.buckets([]string{"ZONE", "CALLER", "PROCEDURE", "OFFERED", "RATIO", "DROPPED", "BY", "SHADOW RATIO", "WOULD DROP", "BY"}, rows)
	}
	return p.print(w)
}

func (e *explanation) printRules(p *ruleText) {
	var rows [][]string
	for i, r := range e.Rules {
		var offered []string
		for _, place := range slices.Sorted(maps.Keys(r.Offered)) {
			offered = append(offered, place+"="+roughRate(r.Offered[place]))
		}
		rows = append(rows, slices.Concat([]string{strconv.Itoa(i + 1)}, ruleRow(e.Service, r.Rule)[1:], []string{cmp.Or(commas(offered), "0/s")}))
	}
	p.table(slices.Concat([]string{"ORDER"}, ruleHeader[1:], []string{"MATCHES"}), rows)
	p.line("")
	for _, r := range e.Rules {
		p.line("%s: %s, %s", r.Name, r.Source, provenance(r.Changed, r.Author, r.Reason))
	}
}
