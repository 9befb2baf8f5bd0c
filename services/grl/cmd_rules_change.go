package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/preview"
	"github.com/grl/grl/streams/rulestore"
)

// changeFlags belong to each command by which a person changes rules.
type changeFlags struct {
	authorFlags
	Reason string `help:"Why; it is stored with the change."`
	DryRun bool   `env:"-" help:"Show the change and what it would drop, and write nothing."`
	previewFlags
}

func (f changeFlags) change(source rulestore.Source) rulestore.Change {
	return rulestore.Change{Source: source, Author: f.author(), Reason: f.Reason}
}

// A ruleEdit returns the rules that a source is to have in a document.
type ruleEdit func(rulestore.Document) ([]schema.Rule, error)

// edit makes a change, or in a dry run only plans it. What it describes is what
// it replaced, even if someone else wrote that a moment before.
func (f changeFlags) edit(ctx context.Context, desk ruleDesk, service string, by rulestore.Change, edit ruleEdit) (ruleChange, error) {
	var doc rulestore.Document
	var rules []schema.Rule
	try := func(stored rulestore.Document) (_ []schema.Rule, err error) {
		doc = stored.Current(time.Now())
		rules, err = edit(doc)
		return rules, err
	}
	if f.DryRun {
		stored, err := desk.Get(ctx, service)
		if err == nil || by.Force && !storeFailed(err) {
			_, err = try(stored)
		}
		if err != nil {
			return ruleChange{}, err
		}
		return planChange(doc, by.Source, rules)
	}
	result, err := desk.Update(ctx, service, by, try)
	if err != nil {
		return ruleChange{}, err
	}
	change, err := planChange(doc, by.Source, rules)
	change.Result = result
	return change, err
}

type previewFlags struct {
	Preview bool `default:"true" negatable:"" help:"Listen for 1.3 s, and show the effect on current traffic. No write waits for it."`
	output.Flags
	app.NATSFlags
}

// A ruleChange is what a command did, or would do, to one service.
type ruleChange struct {
	rulestore.Result
	Edits   []rulestore.Edit `json:"edits"`
	Preview *preview.Impact  `json:"preview,omitempty"`
	Notes   []string         `json:"notes,omitempty"`

	before, after []schema.Rule // of every source
	traffic       live.Service  // what the preview is of
}

// planChange describes what a source does to doc by writing these rules.
func planChange(doc rulestore.Document, source rulestore.Source, rules []schema.Rule) (ruleChange, error) {
	next, result, err := doc.Trying(source, rules)
	c := ruleChange{
		Result: result, Edits: rulestore.Diff(doc.RulesOf(source), rules),
		before: doc.RuleSet().Rules, after: next.RuleSet().Rules,
	}
	if origin := doc.Writes[source].Origin; origin != "" && !c.Unchanged() {
		c.note("Its rules came from the watched path %s. They come back when they next change there, or the watcher restarts, so change the file too.", origin)
	}
	for _, e := range doc.Rules {
		if e.Source == rulestore.SourceThrottle && slices.Contains(c.Changed, e.Name) {
			c.note("Replaces the throttle of %s", provenance(e.Changed, e.Author, e.Reason))
		}
	}
	return c, err
}

func (c *ruleChange) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// report prints the changes, and then their effect on current traffic.
func (f previewFlags) report(ctx context.Context, env *app.Env, desk ruleDesk, changes []ruleChange, written bool) error {
	if !f.JSON {
		if err := printChanges(env.Stdout, changes, written); err != nil {
			return err
		}
	}
	if f.Preview {
		if err := addPreviews(ctx, desk, changes); err != nil && !written {
			return err
		} else if err != nil {
			fmt.Fprintf(env.Stderr, "The change is stored, but its effect cannot be shown: %s\n", output.Text(err.Error()))
		}
	}
	// Last, so that it stays on the screen.
	defer func() {
		for _, c := range changes {
			if c.Preview != nil && written {
				warnIfUnenforced(env.Stderr, c.traffic, c.Preview.After.Dropped)
			} else if c.Preview != nil {
				warnIfUnenforced(env.Stderr, c.traffic, c.Preview.Before.Dropped)
			}
		}
	}()
	if f.JSON {
		return output.JSON(env.Stdout, struct {
			Services []ruleChange `json:"services"`
			Applied  bool         `json:"applied"`
		}{changes, written})
	}
	return printPreviews(env.Stdout, changes)
}

func addPreviews(ctx context.Context, desk ruleDesk, changes []ruleChange) error {
	var changed []*ruleChange
	var services []string
	for i, c := range changes {
		if !c.Unchanged() {
			changed, services = append(changed, &changes[i]), append(services, c.Service)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	now := time.Now() // before a short throttle is over
	traffic, err := desk.listen(ctx, services...)
	if err != nil {
		return err
	}
	for i, c := range changed {
		c.traffic = traffic[i]
		c.Preview = new(preview.Compare(now, traffic[i], c.before, c.after))
		c.Preview.Idle = slices.DeleteFunc(c.Preview.Idle, func(name string) bool {
			return !slices.Contains(c.Added, name) && !slices.Contains(c.Changed, name)
		})
	}
	return nil
}

// warnIfUnenforced speaks up when the stored rules call for drops, and there is
// no sign of any. Ratios with drops come each second, so one would have been heard.
func warnIfUnenforced(w io.Writer, traffic live.Service, due float64) {
	if due < 1 || slices.ContainsFunc(traffic.Zones, func(z live.Zone) bool { return z.Ratios != nil || z.Dropped > 0 }) {
		return
	}
	fmt.Fprintf(w, "WARNING: the rules of %s should drop %s, but no controller was heard and nothing is dropped. Run grl status.\n",
		output.Text(traffic.Name), roughRate(due))
}
