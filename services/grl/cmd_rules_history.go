package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/streams/rulestore"
)

type rulesHistoryCmd struct {
	Service string `help:"Show only this service."`
	Last    uint16 `default:"50" help:"Show this many changes; 0 shows all that are kept."`
	output.Flags
	app.NATSFlags
}

type pastChange struct {
	Service string `json:"service"`
	rulestore.Record
}

func (c *rulesHistoryCmd) Run(ctx context.Context, env *app.Env) error {
	desk, err := openRuleDesk(c.NATSFlags, "rules history")
	if err != nil {
		return err
	}
	defer desk.close()
	docs, unreadable := desk.documents(ctx, c.Service)
	if storeFailed(unreadable) {
		return unreadable
	}
	changes := []pastChange{}
	for _, doc := range docs {
		for _, r := range slices.Backward(doc.Journal.Records) {
			changes = append(changes, pastChange{doc.Service, r})
		}
	}
	if c.Service == "" { // One service's revisions give its order better than its writers' clocks.
		slices.SortStableFunc(changes, func(a, b pastChange) int { return b.At.Compare(a.At) })
	}
	if last := int(c.Last); last > 0 && len(changes) > last {
		fmt.Fprintf(env.Stderr, "The last %d of %d changes; --last 0 shows all.\n", last, len(changes))
		changes = changes[:last]
	}
	if c.JSON {
		return errors.Join(unreadable, output.JSON(env.Stdout, struct {
			Changes []pastChange `json:"changes"`
		}{changes}))
	}
	if len(changes) == 0 {
		fmt.Fprintln(env.Stderr, "No changes.")
	}
	var p ruleText
	for _, r := range changes {
		p.line("%s revision %d, %s, %s", r.Service, r.Revision, r.kind(), provenance(r.At, r.Author, r.Reason))
		if p.edits(r.Edits); len(r.Edits) == 0 {
			p.line("  The change was too large to keep.")
		}
	}
	return errors.Join(unreadable, p.print(env.Stdout))
}

func (r pastChange) kind() string {
	switch {
	case r.RollbackTo != nil:
		return fmt.Sprintf("rollback to %d", *r.RollbackTo)
	case r.Origin != "":
		return "file " + r.Origin
	}
	return string(r.Source)
}

type rulesRollbackCmd struct {
	Service string  `required:"" help:"The service."`
	To      *uint64 `placeholder:"REVISION" help:"Go back to the rules after this revision of grl rules history. The default undoes the last change to them."`
	changeFlags
}

func (c *rulesRollbackCmd) Run(ctx context.Context, env *app.Env) error {
	desk, err := openRuleDesk(c.NATSFlags, "rules rollback")
	if err != nil {
		return err
	}
	defer desk.close()
	doc, err := desk.Get(ctx, c.Service)
	if err != nil {
		return err
	}
	to, change, err := c.plan(doc.Current(time.Now()))
	if err != nil {
		return fmt.Errorf("cannot roll back %.128q: %w", c.Service, err)
	}
	if !c.DryRun {
		by := c.change(rulestore.SourceFile)
		by.Reason = cmp.Or(by.Reason, fmt.Sprintf("rollback to revision %d", to))
		if change.Result, err = desk.Rollback(ctx, doc, to, by); err != nil {
			return err
		}
	}
	return c.report(ctx, env, desk, []ruleChange{change}, !c.DryRun)
}

func (c *rulesRollbackCmd) plan(doc rulestore.Document) (to uint64, _ ruleChange, err error) {
	if c.To != nil {
		to = *c.To
	} else if to, err = doc.Journal.Previous(); err != nil {
		return 0, ruleChange{}, err
	}
	rules, err := doc.RulesAt(to)
	if err != nil {
		return 0, ruleChange{}, err
	}
	change, err := planChange(doc, rulestore.SourceFile, rules)
	for _, r := range slices.Backward(doc.Journal.Records) {
		if r.Source == rulestore.SourceFile && r.Revision > to && !change.Unchanged() {
			change.note("Undoes revision %d, %s", r.Revision, provenance(r.At, r.Author, r.Reason))
		}
	}
	if len(doc.RulesOf(rulestore.SourceThrottle)) > 0 {
		change.note("Throttles stay in force; grl throttle lift ends one.")
	}
	return to, change, err
}
