package live

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
)

// Limited is a bucket that one rule is dropping, summed over the zones where it does.
type Limited struct {
	schema.Bucket
	Rule string `json:"rule"`
	// Shadow means that the rule only would drop.
	Shadow bool          `json:"shadow"`
	Zones  []schema.Zone `json:"zones"`
	// Ratio is the share that clients are told to drop, and Dropped what they
	// say they dropped. Offered and Dropped are in requests a second.
	Ratio   float64 `json:"ratio"`
	Offered float64 `json:"offered"`
	Dropped float64 `json:"dropped"`
}

// DroppedBy names the enforced rule that drops a bucket with this ratio, and the
// shadow rule that would. Each is empty if there is none.
func DroppedBy(r schema.Ratio) (enforced, shadow string) {
	if r.Drop > 0 {
		enforced = r.Rule
	}
	if r.ShadowDrop > 0 {
		shadow = cmp.Or(r.ShadowRule, r.Rule)
	}
	return enforced, shadow
}

// WhoIsLimited lists the buckets that have traffic and a ratio: the most dropped
// first, and then those that shadow rules would drop.
func WhoIsLimited(services ...Service) []Limited {
	type key struct {
		bucket schema.Bucket
		rule   string
		shadow bool
	}
	var rows []Limited
	index := map[key]int{}
	add := func(k key, zone schema.Zone, ratio, offered, dropped float64) {
		if ratio == 0 || offered == 0 {
			return
		}
		if _, ok := index[k]; !ok {
			index[k] = len(rows)
			rows = append(rows, Limited{Bucket: k.bucket, Rule: k.rule, Shadow: k.shadow})
		}
		row := &rows[index[k]]
		row.Zones = append(row.Zones, zone)
		row.Offered += offered
		row.Dropped += dropped
		row.Ratio += (ratio - row.Ratio) * offered / row.Offered // the mean, weighted by traffic
	}
	for _, service := range services {
		for _, z := range service.Zones {
			for _, b := range z.Buckets {
				bucket := schema.Bucket{Service: service.Name, Caller: b.MarkedCaller(), Procedure: b.Procedure}
				enforced, shadow := DroppedBy(b.Ratio)
				add(key{bucket, enforced, false}, z.Name, b.Ratio.Drop, b.Rate, b.Dropped)
				add(key{bucket, shadow, true}, z.Name, b.Ratio.ShadowDrop, b.Rate, b.ShadowDropped)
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
