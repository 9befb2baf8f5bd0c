package ruleops

import (
	"encoding/json"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/rulestore"
)

// A ShownRule is a rule whose JSON has no limit if it is a quota. A script would
// take the 0 that stands there for a block.
type ShownRule schema.Rule

// MarshalJSON implements json.Marshaler.
func (r ShownRule) MarshalJSON() ([]byte, error) {
	if r.Quota == nil {
		return json.Marshal(schema.Rule(r))
	}
	return json.Marshal(struct {
		schema.Rule
		Hidden *float64 `json:"limit,omitempty"`
	}{Rule: schema.Rule(r)})
}

// Edits have their rules in JSON as ShownRules.
type Edits []rulestore.Edit

// MarshalJSON implements json.Marshaler.
func (edits Edits) MarshalJSON() ([]byte, error) {
	type shownEdit struct {
		Name   string     `json:"name"`
		Before *ShownRule `json:"before,omitempty"`
		After  *ShownRule `json:"after,omitempty"`
	}
	shown := make([]shownEdit, len(edits))
	for i, e := range edits {
		shown[i] = shownEdit{e.Name, (*ShownRule)(e.Before), (*ShownRule)(e.After)}
	}
	return json.Marshal(shown)
}
