package rulestore

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
)

// A storedDocument keeps quotas and rules with exceptions under keys of their own.
// The first release ignores those keys, and so goes on with the other rules. Shown
// these, it would take a quota for a block, and drop what a rule excepts. Throttles
// past bounds.MaxRules go there too, or it would refuse the whole document.
type storedDocument struct {
	Document
	MoreRules []Entry `json:"more_rules,omitempty"`
	// MoreEdits are by the revision of their record.
	MoreEdits map[uint64][]Edit `json:"more_edits,omitempty"`
}

func misread(r *schema.Rule) bool { return r != nil && (r.Quota != nil || len(r.Except) > 0) }

func (d Document) stored() storedDocument {
	s := storedDocument{Document: d, MoreEdits: map[uint64][]Edit{}}
	excess := -bounds.MaxRules
	for i := range d.Rules {
		if !misread(&d.Rules[i].Rule) {
			excess++
		}
	}
	s.Rules, s.MoreRules = partition(d.Rules, func(e Entry) bool {
		if e.Source == SourceThrottle && excess > 0 && !misread(&e.Rule) {
			excess--
			return true
		}
		return misread(&e.Rule)
	})
	s.Journal.Records = slices.Clone(d.Journal.Records)
	for i, r := range d.Journal.Records {
		plain, more := partition(r.Edits, func(e Edit) bool { return misread(e.Before) || misread(e.After) })
		if len(more) > 0 {
			s.Journal.Records[i].Edits, s.MoreEdits[r.Revision] = plain, more
		}
	}
	return s
}

func (s storedDocument) document() Document {
	d := s.Document
	if len(s.MoreRules) > 0 {
		d.Rules = slices.SortedFunc(slices.Values(slices.Concat(d.Rules, s.MoreRules)), func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	}
	for i, r := range d.Journal.Records {
		if more := s.MoreEdits[r.Revision]; len(more) > 0 {
			d.Journal.Records[i].Edits = slices.SortedFunc(slices.Values(slices.Concat(r.Edits, more)), func(a, b Edit) int { return cmp.Compare(a.Name, b.Name) })
		}
	}
	return d
}

func partition[T any](all []T, second func(T) bool) (a, b []T) {
	a = []T{}
	for _, item := range all {
		if second(item) {
			b = append(b, item)
		} else {
			a = append(a, item)
		}
	}
	return a, b
}
