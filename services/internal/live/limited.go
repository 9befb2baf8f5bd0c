package live

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
)

// Limited is a bucket that one rule is dropping, summed over the zones where it does.
type Limited struct {
	schema.Bucket
	Rule  string `json:"rule"`
	Quota bool   `json:"quota,omitempty"`
	// Shadow means that the rule only would drop.
	Shadow bool          `json:"shadow"`
	Zones  []schema.Zone `json:"zones"`
	// Ratio is as in Cause, and Dropped what clients say they dropped. Offered and
	// Dropped are in requests a second.
	Ratio   float64 `json:"ratio"`
	Offered float64 `json:"offered"`
	Dropped float64 `json:"dropped"`
}

// WhoIsLimited lists the buckets that a rule drops: the most dropped
// first, and then those that shadow rules would drop.
func WhoIsLimited(services ...Service) []Limited {
	type key struct {
		bucket schema.Bucket
		rule   string
		shadow bool
	}
	var rows []Limited
	index := map[key]int{}
	for _, service := range services {
		for _, z := range service.Zones {
			for _, b := range z.Buckets {
				for _, c := range b.Causes() {
					offered := b.Rate
					if !c.Quota {
						offered = b.OfLimits().Rate
					}
					if offered <= 0 {
						continue
					}
					k := key{schema.Bucket{Service: service.Name, Caller: b.MarkedCaller(), Procedure: b.Procedure}, c.Rule, c.Shadow}
					if _, ok := index[k]; !ok {
						index[k] = len(rows)
						rows = append(rows, Limited{Bucket: k.bucket, Rule: c.Rule, Quota: c.Quota, Shadow: c.Shadow})
					}
					row := &rows[index[k]]
					row.Zones = append(row.Zones, z.Name)
					row.Offered += offered
					row.Dropped += c.Dropped
					row.Ratio += (c.Ratio - row.Ratio) * offered / row.Offered // the mean, weighted by traffic
				}
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b Limited) int {
		switch {
		case a.Shadow == b.Shadow:
			return cmp.Compare(b.Ratio*b.Offered, a.Ratio*a.Offered)
		case a.Shadow:
			return 1
		}
		return -1
	})
	return rows
}
