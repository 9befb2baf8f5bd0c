package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

// shownBuckets keeps a table of traffic on one screen. JSON has every row.
const shownBuckets = 20

// A ruleText gathers lines and tables, with users' text made safe for a terminal.
type ruleText struct{ text strings.Builder }

func (p *ruleText) line(format string, args ...any) {
	fmt.Fprintln(&p.text, output.Text(fmt.Sprintf(format, args...)))
}

func (p *ruleText) table(header []string, rows [][]string) {
	_ = output.Table(&p.text, header, rows) // a Builder cannot fail
}

func (p *ruleText) buckets(header []string, rows [][]string) {
	p.table(header, rows[:min(len(rows), shownBuckets)])
	if more := len(rows) - shownBuckets; more > 0 {
		p.line("%d more rows are in --json.", more)
	}
}

func (p *ruleText) print(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}

func printChanges(w io.Writer, applied ruleops.Applied, written bool) error {
	verbs := []string{"would add", "would change", "would remove"}
	if written {
		verbs = []string{"added", "changed", "removed"}
	}
	var p ruleText
	for _, c := range applied.Changes {
		var parts []string
		for i, names := range [][]string{c.Added, c.Changed, c.Removed} {
			if len(names) > 0 {
				parts = append(parts, verbs[i]+" "+strings.Join(names, ", "))
			}
		}
		p.line("%s: %s", c.Service, cmp.Or(strings.Join(parts, "; "), "unchanged"))
		p.edits(c.Edits)
		for _, note := range c.Notes {
			p.line("  %s", note)
		}
	}
	for _, left := range applied.LeftBehind {
		p.line("%s: no longer in the path, but still in force: %s. --prune clears it.", left.Service, strings.Join(left.Rules, ", "))
	}
	for _, note := range applied.Notes {
		p.line("%s", note)
	}
	return p.print(w)
}

// edits spells out added and removed rules, and the fields that differ in others.
func (p *ruleText) edits(edits []rulestore.Edit) {
	for _, e := range edits {
		var parts []string
		sign, before, after := "~", ruleFields(e.Before), ruleFields(e.After)
		for i, field := range after {
			switch was := before[i].value; {
			case was == field.value:
			case e.Before == nil:
				sign, parts = "+", append(parts, field.key+" "+field.value)
			case e.After == nil:
				sign, parts = "-", append(parts, field.key+" "+was)
			default:
				parts = append(parts, fmt.Sprintf("%s %s -> %s", field.key, cmp.Or(was, field.absent), cmp.Or(field.value, field.absent)))
			}
		}
		p.line("  %s %s: %s", sign, e.Name, strings.Join(parts, ", "))
	}
}

// A ruleField's value is empty where the field has its default, which absent names.
type ruleField struct{ key, value, absent string }

func ruleFields(rule *schema.Rule) []ruleField {
	r := cmp.Or(rule, &schema.Rule{})
	field := func(key, value, absent string) ruleField {
		if rule == nil || value == absent {
			value = ""
		}
		return ruleField{key, value, absent}
	}
	var schedule, expires, tiers string
	if s := r.Schedule; s != nil {
		schedule = fmt.Sprintf("%v each %ds from %s", s.Limits, s.StepSeconds, s.Start.Format(time.RFC3339))
	}
	if !r.Expires.IsZero() {
		expires = r.Expires.Format(time.RFC3339)
	}
	for _, t := range r.Priority {
		tiers += fmt.Sprintf("(%s on %s)", cmp.Or(everyName(t.Callers), "all"), cmp.Or(everyName(t.Procedures), "all"))
	}
	limit, quota, q := output.Rate(r.Limit), "", cmp.Or(r.Quota, &schema.Quota{})
	if r.Quota != nil {
		limit, quota = "", q.String()
	}
	return []ruleField{
		field("callers", everyName(r.Callers), "all"), field("procedures", everyName(r.Procedures), "all"),
		field("descriptor", strings.Join(q.Descriptor, ", "), "any"), field("replaces", strings.Join(q.Replaces, ", "), "none"), field("metadata", string(q.Metadata), "none"),
		field("match", ruleops.Conditions(q.Match, everyName), "all"), field("except", ruleops.Exceptions(r.Except, everyName), "none"),
		field("limit", limit, "none"), field("quota", quota, "none"), field("counts", string(q.Counts), "cost"), field("schedule", schedule, "none"),
		field("scope", string(r.Scope), "global"), field("mode", string(r.Mode), "enforce"),
		field("per", ruleops.Per(r), "none"), field("where", everyName(r.Where), "everywhere"),
		field("enforce_in", everyName(r.EnforceIn), "everywhere"), field("shed", string(r.Shed), "equal"),
		field("priority", tiers, "none"), field("expires", expires, "never"),
	}
}

// everyName leaves none out, since any may be the one that changed.
func everyName[T ~string](names []T) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprint(names)
}

func printPreviews(w io.Writer, changes []ruleops.Change) error {
	var p ruleText
	for _, c := range changes {
		if c.Preview != nil {
			p.line("")
			p.preview(c.Service, c.Preview)
		}
	}
	return p.print(w)
}

func (p *ruleText) preview(service string, preview *ruleops.Preview) {
	p.line("%s", preview.Summary(service))
	fromTo := func(from, to float64) string { return output.RoughRate(from) + " -> " + output.RoughRate(to) }
	var rows [][]string
	for _, b := range preview.Buckets {
		rows = append(rows, []string{
			b.Caller, b.Procedure, output.RoughRate(b.Offered), fromTo(b.Before.Dropped, b.After.Dropped),
			fromTo(b.Before.ShadowDropped, b.After.ShadowDropped), cmp.Or(commas(b.Rules), "-"),
		})
	}
	if preview.Offered > 0 && len(rows) > 0 {
		p.buckets([]string{"CALLER", "PROCEDURE", "OFFERED", "DROPPED", "IN SHADOW", "BY"}, rows)
	}
	if warning := preview.IdleWarning(); warning != "" {
		p.line("%s", warning)
	}
}
