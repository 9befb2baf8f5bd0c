package rulestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/grl/grl/schema"
)

const (
	maxRecords      = 64 // of each source, so that throttles do not crowd out files
	maxJournalBytes = 128_000
)

var (
	errNothingToUndo = errors.New("its history has no change to a rule file's rules that is left to undo")
	errOvertaken     = errors.New("someone has just changed its rules; look at the history, then try again")
)

// A Journal holds the latest changes that people made to one service. It lives
// in the document, so a change and its record are written and restored
// together. The configurator's writes leave it as it is.
type Journal struct {
	// Records is oldest first.
	Records []Record `json:"records"`
	// Floor is the earliest revision to which a rollback can still go.
	Floor uint64 `json:"floor,omitempty"`
}

// A Record is one change to the rules of one source.
type Record struct {
	// Revision counts the service's changes, from 1.
	Revision uint64    `json:"revision"`
	At       time.Time `json:"at"`
	Source   Source    `json:"source"`
	Author   string    `json:"author,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Origin   string    `json:"origin,omitempty"`
	// RollbackTo is the revision that a rollback went back to.
	RollbackTo *uint64 `json:"rollback_to,omitempty"`
	// Edits is empty if the change was too large to keep.
	Edits []Edit `json:"edits"`
}

// An Edit is what became of one rule. An added rule has no Before, and a
// removed one no After.
type Edit struct {
	Name   string       `json:"name"`
	Before *schema.Rule `json:"before,omitempty"`
	After  *schema.Rule `json:"after,omitempty"`
}

// Latest returns the revision of the last change, or 0 if there was none.
func (j Journal) Latest() uint64 {
	if len(j.Records) == 0 {
		return 0
	}
	return j.Records[len(j.Records)-1].Revision
}

// Diff returns the edits that turn one list of rules into another, by name.
func Diff(before, after []schema.Rule) []Edit {
	left := make(map[string]*schema.Rule, len(before))
	for _, r := range before {
		left[r.Name] = new(canonical(r))
	}
	edits := []Edit{}
	for _, r := range after {
		if e := (Edit{r.Name, left[r.Name], new(canonical(r))}); !reflect.DeepEqual(e.Before, e.After) {
			edits = append(edits, e)
		}
		delete(left, r.Name)
	}
	for name, r := range left {
		edits = append(edits, Edit{Name: name, Before: r})
	}
	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Name, b.Name) })
	return edits
}

// recording returns the document with r in its journal. Old records make way
// for it, and the journal makes way for the rules.
func (d Document) recording(r Record) Document {
	j := d.Journal
	d.Journal = Journal{}
	room := maxDocumentBytes - envelopeBytes - encodedSize(d)

	r.Revision = j.Latest() + 1
	if encodedSize(r) > room {
		r.Edits = []Edit{}
		j.forget(r)
	}
	kept, counts := []Record{r}, map[Source]int{r.Source: 1}
	room = min(room, maxJournalBytes) - encodedSize(r)
	for _, old := range slices.Backward(j.Records) {
		// A throttle's record must not cost a large change its way back.
		needed := old.Source == SourceFile && counts[SourceFile] == 0 && encodedSize(d)+encodedSize(kept)+encodedSize(old) < maxDocumentBytes-envelopeBytes
		counts[old.Source]++
		if counts[old.Source] <= maxRecords {
			room -= encodedSize(old)
		}
		if needed || room >= 0 && counts[old.Source] <= maxRecords {
			kept = append(kept, old)
		} else {
			j.forget(old)
		}
	}
	slices.Reverse(kept)
	d.Journal = Journal{Records: kept, Floor: j.Floor}
	return d
}

func (j *Journal) forget(r Record) {
	if r.Source == SourceFile {
		j.Floor = max(j.Floor, r.Revision)
	}
}

// restoring returns the journal with one source's records taken from a lost one.
func (j Journal) restoring(lost Journal, source Source) Journal {
	records := slices.DeleteFunc(slices.Clone(j.Records), func(r Record) bool { return r.Source == source })
	for _, r := range lost.Records {
		if r.Source == source {
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.At.Compare(b.At) })
	for i := 1; i < len(records); i++ {
		// The new store began to count from 1 again.
		if last := records[i-1].Revision; records[i].Revision <= last {
			records[i].Revision, records[i].RollbackTo = last+1, nil
		}
	}
	j.Records = records
	if source == SourceFile {
		j.Floor = lost.Floor
	}
	return j
}

// Previous returns the revision to which a rollback of the last change to the
// file-owned rules goes. Rollbacks are stepped over, so a second one goes
// further back and does not bring a bad change in again.
func (j Journal) Previous() (uint64, error) {
	at := j.Latest()
	for _, r := range slices.Backward(j.Records) {
		switch {
		case r.Source != SourceFile || r.Revision > at:
		case r.RollbackTo != nil:
			at = *r.RollbackTo
		default:
			return r.Revision - 1, nil
		}
	}
	return 0, refusal{errNothingToUndo}
}

// originAt returns the origin of the file-owned rules after a revision, if it is known.
func (j Journal) originAt(revision uint64) string {
	for _, r := range slices.Backward(j.Records) {
		if r.Source == SourceFile && r.Revision <= revision {
			return r.Origin
		}
	}
	return ""
}

// RulesAt returns the file-owned rules as they stood after a revision.
// Revision 0 is before the first change.
func (d Document) RulesAt(revision uint64) ([]schema.Rule, error) {
	if j := d.Journal; revision < j.Floor || revision > j.Latest() {
		return nil, refusal{fmt.Errorf("revision %d is not in its history, which goes from %d to %d", revision, j.Floor, j.Latest())}
	}
	rules := d.RulesOf(SourceFile)
	for _, r := range slices.Backward(d.Journal.Records) {
		if r.Source != SourceFile || r.Revision <= revision {
			continue
		}
		for _, e := range r.Edits {
			rules = slices.DeleteFunc(rules, func(rule schema.Rule) bool { return rule.Name == e.Name })
			if e.Before != nil {
				rules = append(rules, *e.Before)
			}
		}
	}
	return rules, nil
}

// Rollback puts the file-owned rules of base's service back as they stood
// after a revision, as a new change. It is refused if someone has changed them
// since base was read, because that would undo a change that nobody has seen.
func (s *Store) Rollback(ctx context.Context, base Document, revision uint64, change Change) (Result, error) {
	change.Source, change.rollbackTo = SourceFile, &revision
	return s.Update(ctx, base.Service, change, func(doc Document) ([]schema.Rule, error) {
		if len(Diff(base.RulesOf(SourceFile), doc.RulesOf(SourceFile))) > 0 {
			return nil, refusal{errOvertaken}
		}
		return doc.RulesAt(revision)
	})
}
