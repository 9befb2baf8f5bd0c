package rulestore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
)

const (
	documentVersion = 1
	// maxDocumentBytes leaves room for headers in NATS's default 1 MiB message.
	maxDocumentBytes = 1_000_000
	// maxThrottleBytes is room beyond that, so that no service is too large to throttle.
	maxThrottleBytes = 40_000
	maxNoteBytes     = 256 // of an author or a reason
	// envelopeBytes is set aside for the service's name and the record of writes.
	envelopeBytes = 8192
)

// A Source is the kind of writer that owns a rule.
type Source string

// The sources.
const (
	SourceFile     Source = "file"
	SourceThrottle Source = "throttle"
	SourceRLC      Source = "rlc"
)

// A Document is all that the store holds for one service.
type Document struct {
	Version int    `json:"version"`
	Service string `json:"service"`
	// Rules is sorted by name.
	Rules []Entry `json:"rules"`
	// Writes has each source's latest write, even one that left it no rules.
	Writes  map[Source]Write `json:"writes"`
	Journal Journal          `json:"journal,omitzero"`
	// Revision is the bucket's number for this state of the document. People
	// see the journal's revisions instead.
	Revision uint64 `json:"-"`
}

// An Entry is a rule and the record of its last change.
type Entry struct {
	schema.Rule
	Source  Source    `json:"source"`
	Changed time.Time `json:"changed"`
	Author  string    `json:"author,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	// State is set on the configurator's rules.
	State *State `json:"state,omitempty"`
}

// A Write records when a source last changed its rules for a service.
type Write struct {
	At time.Time `json:"at"`
	// Origin is the Change.Origin of that write.
	Origin string `json:"origin,omitempty"`
	// Restored marks a write that was copied here from a store that was lost.
	Restored bool `json:"restored,omitempty"`
	// First is when the configurator last began from nothing.
	First time.Time `json:"first,omitzero"`
}

// Watched reports whether an origin is a watched path.
func Watched(origin string) bool { return strings.HasPrefix(origin, "/") || filepath.IsAbs(origin) }

// A Change says who is writing, and why.
type Change struct {
	Source Source
	Author string
	Reason string
	// Origin names a writer that will come back for its rules: a watched path by its
	// absolute name, or an applied one by any other. It is recorded even if no rule
	// changes, except that only a change takes a service from a watcher.
	Origin string
	// Force replaces a document that cannot be read, starting from the last
	// revision that can.
	Force bool

	rollbackTo *uint64
}

// A Result names the rules that a write touched.
type Result struct {
	Service string   `json:"service"`
	Added   []string `json:"added,omitempty"`
	Changed []string `json:"changed,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Revision is the journal's latest, after the write.
	Revision uint64 `json:"revision"`
}

// Unchanged reports whether the rules were already as asked.
func (r Result) Unchanged() bool { return len(r.Added)+len(r.Changed)+len(r.Removed) == 0 }

// Check reports whether a store that held nothing else would take the set.
func Check(set schema.RuleSet) error {
	_, _, err := newDocument(set.Service).Trying(SourceFile, set.Rules)
	return err
}

func newDocument(service string) Document {
	return Document{Version: documentVersion, Service: service, Rules: []Entry{}, Writes: map[Source]Write{}}
}

// RulesOf returns the rules that one source owns.
func (d Document) RulesOf(source Source) []schema.Rule {
	var rules []schema.Rule
	for _, e := range d.Rules {
		if e.Source == source {
			rules = append(rules, e.Rule)
		}
	}
	return rules
}

// RuleSet returns the rules of every source.
func (d Document) RuleSet() schema.RuleSet {
	set := schema.RuleSet{Service: d.Service, Rules: make([]schema.Rule, len(d.Rules))}
	for i, e := range d.Rules {
		set.Rules[i] = e.Rule
	}
	return set
}

// Trying returns the document as it would be if a source wrote these rules, or
// the reason for which the store would refuse them.
func (d Document) Trying(source Source, rules []schema.Rule) (Document, Result, error) {
	next, result, err := d.with(rules, Change{Source: source}, time.Now().UTC())
	if err == nil {
		_, err = next.encode()
	}
	result.Revision = d.Journal.Latest()
	return next, result, serviceError(d.Service, err)
}

// with returns the document with rules in place of those that the source had.
func (d Document) with(rules []schema.Rule, c Change, now time.Time) (Document, Result, error) {
	result := Result{Service: d.Service, Revision: d.Journal.Latest()}
	if err := errors.Join(c.validate(), (&schema.RuleSet{Service: d.Service, Rules: rules}).Validate()); err != nil {
		return d, result, refusal{err}
	}
	before := make(map[string]Entry, len(d.Rules))
	for _, e := range d.Rules {
		before[e.Name] = e
	}
	entries := make([]Entry, len(rules))
	for i, rule := range rules {
		entries[i] = Entry{Rule: canonical(rule), Source: c.Source, Changed: now, Author: c.Author, Reason: c.Reason}
		switch old, existed := before[rule.Name]; {
		case !existed:
			result.Added = append(result.Added, rule.Name)
		case old.Source != c.Source:
			return d, result, refusal{fmt.Errorf("the name %q belongs to a rule whose source is %q; choose another", rule.Name, old.Source)}
		case reflect.DeepEqual(canonical(old.Rule), entries[i].Rule):
			entries[i] = old
		default:
			result.Changed = append(result.Changed, rule.Name)
		}
		delete(before, rule.Name)
	}
	for _, e := range d.Rules {
		if _, left := before[e.Name]; left && e.Source == c.Source {
			result.Removed = append(result.Removed, e.Name)
		}
	}
	// A source's first write counts even if it is empty, or restoring a lost
	// store would bring back the rules that it meant to clear.
	last, wrote := d.Writes[c.Source]
	if wrote && result.Unchanged() && (c.Origin == "" || c.Origin == last.Origin || Watched(last.Origin) && !Watched(c.Origin)) {
		return d, result, nil
	}
	if c.rollbackTo != nil && !Watched(last.Origin) && d.Journal.originAt(*c.rollbackTo) == last.Origin {
		c.Origin = last.Origin // the rules go back to others that the same path gave
	}
	next := d.swap(c.Source, entries, Write{At: now, Origin: c.Origin})
	if !result.Unchanged() && c.Source != SourceRLC {
		next = next.recording(Record{
			At: now, Source: c.Source, Author: c.Author, Reason: c.Reason, Origin: c.Origin,
			RollbackTo: c.rollbackTo, Edits: Diff(d.RulesOf(c.Source), rules),
		})
		result.Revision = next.Journal.Latest()
	}
	return next, result, nil
}

// restoring returns the document with what a lost store held, source by source.
// A write made to the new store stands. Between followers that remember
// different states, the later state wins. Only a configurator that started over
// because it found the store empty gives way, or its rules would all be back in shadow.
func (d Document) restoring(lost Document) Document {
	for _, source := range slices.Sorted(maps.Keys(lost.Writes)) {
		write := lost.Writes[source]
		current, wrote := d.Writes[source]
		startedOver := current.First.After(write.At)
		// A follower of the first release restores a write without the rules that it cannot see.
		fuller := write.At.Equal(current.At) && len(lost.RulesOf(source)) > len(d.RulesOf(source))
		if wrote && !startedOver && (!current.Restored || !write.At.After(current.At) && !fuller) {
			continue
		}
		taken := map[string]bool{}
		for _, e := range d.Rules {
			taken[e.Name] = e.Source != source
		}
		entries := slices.DeleteFunc(slices.Clone(lost.Rules), func(e Entry) bool { return e.Source != source || taken[e.Name] })
		write.Restored = true
		d = d.swap(source, entries, write)
		d.Journal = d.Journal.restoring(lost.Journal, source)
	}
	return d
}

func (d Document) swap(source Source, entries []Entry, write Write) Document {
	others := slices.DeleteFunc(slices.Clone(d.Rules), func(e Entry) bool { return e.Source == source })
	d.Rules = append(others, entries...)
	slices.SortFunc(d.Rules, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	d.Writes = maps.Clone(d.Writes)
	d.Writes[source] = write
	return d
}

// canonical gives rules that mean the same the same value.
func canonical(r schema.Rule) schema.Rule {
	r.Scope = cmp.Or(r.Scope, schema.ScopeGlobal)
	r.Mode = cmp.Or(r.Mode, schema.ModeEnforce)
	r.Shed = cmp.Or(r.Shed, schema.ShedEqual)
	r.Expires = r.Expires.UTC()
	if s := r.Schedule; s != nil {
		r.Schedule = &schema.Schedule{Start: s.Start.UTC(), StepSeconds: s.StepSeconds, Limits: slices.Clone(s.Limits)}
	}
	// Appending to nil copies a list, and turns an empty one into nil.
	r.Callers = append(schema.Patterns(nil), r.Callers...)
	r.Procedures = append(schema.Patterns(nil), r.Procedures...)
	r.Where = append(schema.Places(nil), r.Where...)
	r.EnforceIn = append(schema.Places(nil), r.EnforceIn...)
	r.Priority = append([]schema.Tier(nil), r.Priority...)
	for i, t := range r.Priority {
		r.Priority[i].Callers = append(schema.Patterns(nil), t.Callers...)
		r.Priority[i].Procedures = append(schema.Patterns(nil), t.Procedures...)
	}
	r.Except = append([]schema.Exception(nil), r.Except...)
	for i, e := range r.Except {
		r.Except[i] = schema.Exception{
			Callers: append(schema.Patterns(nil), e.Callers...), Procedures: append(schema.Patterns(nil), e.Procedures...),
			Match: canonicalConditions(e.Match),
		}
	}
	if r.Quota != nil {
		q := *r.Quota
		q.Per, q.Match, q.Counts = append([]schema.Attribute(nil), q.Per...), canonicalConditions(q.Match), cmp.Or(q.Counts, schema.CountsCost)
		r.Quota = &q
	}
	return r
}

func canonicalConditions(c schema.Conditions) schema.Conditions {
	if len(c) == 0 {
		return nil
	}
	return maps.Clone(c)
}

func (c Change) validate() error {
	if !slices.Contains([]Source{SourceFile, SourceThrottle, SourceRLC}, c.Source) {
		return fmt.Errorf("unknown source %q", c.Source)
	}
	if max(len(c.Author), len(c.Reason)) > maxNoteBytes {
		return fmt.Errorf("an author or a reason is at most %d bytes long", maxNoteBytes)
	}
	return nil
}
