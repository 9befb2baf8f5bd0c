package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

type rulesHistoryCmd struct {
	Service string `help:"Show only this service."`
	Last    uint16 `default:"50" help:"Show this many changes; 0 shows all that are kept."`
	output.Flags
	app.NATSFlags
}

func (c *rulesHistoryCmd) Run(ctx context.Context, env *app.Env) error {
	store, nc, err := openRuleStore(c.NATSFlags, "rules history")
	if err != nil {
		return err
	}
	defer nc.Close()
	changes, unreadable := ruleops.History(ctx, store, c.Service)
	if ruleops.ReadFailed(unreadable) {
		return unreadable
	}
	if last := int(c.Last); last > 0 && len(changes) > last {
		fmt.Fprintf(env.Stderr, "The last %d of %d changes; --last 0 shows all.\n", last, len(changes))
		changes = changes[:last]
	}
	if c.JSON {
		return errors.Join(unreadable, output.JSON(env.Stdout, struct {
			Changes []ruleops.PastChange `json:"changes"`
		}{changes}))
	}
	if len(changes) == 0 {
		fmt.Fprintln(env.Stderr, "No changes.")
	}
	var p ruleText
	for _, r := range changes {
		p.line("%s revision %d, %s, %s", r.Service, r.Revision, changeKind(r.Record), ruleops.Provenance(r.At, r.Author, r.Reason))
		p.edits(r.Edits)
		if len(r.Edits) == 0 {
			p.line("  The change was too large to keep.")
		}
	}
	return errors.Join(unreadable, p.print(env.Stdout))
}

func changeKind(r rulestore.Record) string {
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
	store, nc, err := openRuleStore(c.NATSFlags, "rules rollback")
	if err != nil {
		return err
	}
	defer nc.Close()
	change, err := c.editor(store).Rollback(ctx, c.Service, c.To)
	if err != nil {
		return err
	}
	return c.report(ctx, env, nc, []ruleops.Change{change})
}
