package rulestore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/grl/grl/schema/bounds"
)

func (d Document) encode() ([]byte, error) {
	set := d.RuleSet()
	if err := set.Validate(); err != nil {
		return nil, refusal{err}
	}
	if lasting := len(d.Rules) - len(d.RulesOf(SourceThrottle)); lasting > bounds.MaxRules {
		return nil, refusal{fmt.Errorf("it would have %d rules besides throttles, and the most is %d", lasting, bounds.MaxRules)}
	}
	data, err := json.Marshal(d.stored())
	if err != nil {
		return nil, refusal{err}
	}
	if size := len(data) - d.throttleBytes(); size > maxDocumentBytes {
		return nil, refusal{fmt.Errorf("its rules take %d bytes to store, and the most is %d; use fewer rules, or prefixes in place of long lists",
			size, maxDocumentBytes)}
	}
	return data, nil
}

// throttleBytes returns how much of their own room the throttles take.
func (d Document) throttleBytes() (size int) {
	for i := range d.Rules {
		if d.Rules[i].Source == SourceThrottle {
			size += d.Rules[i].Size()
		}
	}
	return min(size, maxThrottleBytes)
}

// decode reads a stored document. Readers ignore fields that they do not know;
// a writer must be strict, because writing the document back would lose them.
func decode(service string, data []byte, strict bool) (Document, error) {
	var outline struct {
		Version   int
		Rules     []struct{ Limit *float64 }
		MoreRules []struct{ Limit *float64 } `json:"more_rules"`
	}
	err := json.Unmarshal(data, &outline)
	if outline.Version > documentVersion {
		return Document{}, fmt.Errorf("it has format version %d, and this grl reads version %d; upgrade grl", outline.Version, documentVersion)
	}
	if err != nil {
		return Document{}, err
	}
	if outline.Version != documentVersion || outline.Rules == nil {
		return Document{}, errors.New("it lacks a version or a list of rules")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if strict {
		decoder.DisallowUnknownFields()
	}
	var stored storedDocument
	if err := decoder.Decode(&stored); err != nil {
		return Document{}, err
	}
	doc := stored.document()
	if doc.Service != service {
		return Document{}, fmt.Errorf("it is for the service %.60q", doc.Service)
	}
	if doc.Writes == nil {
		doc.Writes = map[Source]Write{}
	}
	limits := slices.Concat(outline.Rules, outline.MoreRules)
	for i, e := range slices.Concat(stored.Rules, stored.MoreRules) {
		// A missing limit would read as 0, which blocks.
		if _, wrote := doc.Writes[e.Source]; !wrote || limits[i].Limit == nil {
			return Document{}, fmt.Errorf("rule %.60q lacks a limit or a recorded source", e.Name)
		}
	}
	set := doc.RuleSet()
	return doc, set.Validate()
}

// encodedSize includes the comma that follows v in a list.
func encodedSize[T Document | *Entry | Journal | Record | []Record](v T) int {
	data, _ := json.Marshal(v) // a value that fails here is refused by the write
	return len(data) + len(",")
}
