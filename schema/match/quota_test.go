package match

import (
	"slices"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestBothKindsOfRuleHonourExceptions(t *testing.T) {
	sets, err := schema.ParseRules("r.yaml", []byte(`
service: api
rules:
  - {name: limit, limit: 5, except: [{callers: ["mon*"]}, {callers: [a], procedures: ["/files/*"]}]}
  - {name: quota, quota: 5/h, except: [{callers: ["mon*"]}, {callers: [a], procedures: ["/files/*"]}, {callers: [b], match: {address: 10.0.0.0/8}}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	index, quotas := NewIndex(sets[0].Rules), NewQuotas(sets[0].Rules)
	for _, c := range []struct {
		caller, procedure, address string
		limit, quota               bool
	}{
		{"a", "/x", "", true, true},
		{"monitor", "/x", "", false, false},
		{"a", "/files/1", "", false, false},
		{"a", "/files", "", false, false},
		{"b", "/files/1", "", true, true},
		{"b", "/x", "10.1.1.1", true, false},
		{"b", "/x", "192.0.2.7", true, true},
		{"a", "/x", "10.1.1.1", true, true},
	} {
		var found []int
		for i := range index.Groups(wire.Key{Caller: c.caller, Procedure: c.procedure}) {
			found = append(found, i)
		}
		r := Request{Caller: c.caller, Procedure: c.procedure, Attributes: map[string]string{"address": c.address}}
		met := len(slices.Collect(quotas.Met(&r))) == 1
		if slices.Contains(found, 0) != c.limit || slices.Contains(found, 1) || met != c.quota || MayMeet(&quotas.Rules[0], &r) != c.quota {
			t.Errorf("%+v: found the limits %v, and the quota %v", c, found, met)
		}
	}
}
