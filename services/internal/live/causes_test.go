package live

import (
	"fmt"
	"slices"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestDropsAreLaidToTheRuleThatMakesThem(t *testing.T) {
	rules := []schema.Rule{{Name: "q", Quota: &schema.Quota{}}, {Name: "r", Quota: &schema.Quota{}}, {Name: "cap"}}
	half := schema.Ratio{Drop: 0.5, Rule: "cap"}
	type counts = []*wire.RuleCount
	for name, c := range map[string]struct {
		dropped, shadowDropped uint64
		counted                counts
		ratio                  schema.Ratio
		want                   []string
	}{
		"no drops":          {},
		"one of two quotas": {80, 0, counts{{Rule: "r", Dropped: 80}}, schema.Ratio{}, []string{"r true false 0.8 80 of 100"}},
		"a quota in shadow": {0, 30, counts{{Rule: "q", ShadowDropped: 30}}, schema.Ratio{}, []string{"q true true 0.3 30 of 100"}},
		"a limit":           {55, 0, counts{{Rule: "cap", Dropped: 55}}, half, []string{"cap false false 0.5 55 of 100"}},
		"before any counts": {0, 0, nil, half, []string{"cap false false 0.5 0 of 100"}},
		"a released client": {55, 0, nil, half, []string{"cap false false 0.5 55 of 100"}},
		"clients of both":   {55, 0, counts{{Rule: "cap", Dropped: 20}}, half, []string{"cap false false 0.5 55 of 100"}},
		"a quota and limit": {90, 0, counts{{Rule: "cap", Dropped: 10}, {Rule: "q", Dropped: 80}}, half, []string{"q true false 0.8 80 of 100", "cap false false 0.5 10 of 20"}},
		"a throttle as well": {
			95, 0, counts{{Rule: "cap", Dropped: 75}, {Rule: "throttle", Dropped: 20}}, schema.Ratio{Drop: 0.95, Rule: "cap"},
			[]string{"cap false false 0.75 75 of 100", "throttle false false 0.2 20 of 100"},
		},
	} {
		bucket := Bucket{Key: wire.Key{Caller: "eats", Procedure: "/login"}, Ratio: c.ratio}
		bucket.add(&wire.BucketTotal{Rate: 100, Offered: 100, Dropped: c.dropped, ShadowDropped: c.shadowDropped, Rules: c.counted})
		var got []string
		for _, l := range WhoIsLimited(Service{"maps", []Zone{{Name: "us/a", Buckets: []Bucket{bucket}}}}.MarkQuotas(rules)) {
			got = append(got, fmt.Sprintf("%s %v %v %g %g of %g", l.Rule, l.Quota, l.Shadow, l.Ratio, l.Dropped, l.Offered))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
