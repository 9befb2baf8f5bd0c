package descriptor

import (
	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
)

// addressKey is what Envoy's remote_address action calls the client's address.
const addressKey = "remote_address"

// Attributes returns the entries that needs names, as Limiter.QuotaAttributes gives it.
// Of a key that recurs, it takes the first.
func (m *Mapper) Attributes(entries []schema.Entry, needs map[string]bool) (attributes enforcement.Attributes) {
	give := func(name schema.Attribute, value string) {
		if _, needed := needs[string(name)]; !needed || attributes[string(name)] != "" {
			return
		}
		if attributes == nil {
			attributes = enforcement.Attributes{}
		}
		attributes[string(name)] = value
	}
	for _, e := range entries {
		give(schema.Attribute(e.Key), e.Value)
	}
	for _, e := range entries {
		if e.Key == addressKey {
			give(schema.AttributeAddress, e.Value)
		} else if m.Role(e.Key) == Procedure && isPath(e.Value) {
			give(schema.AttributePath, e.Value)
		}
	}
	return attributes
}
