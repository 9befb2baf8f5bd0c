package live

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// Limited is a bucket that one rule is dropping, summed over the zones where it does.
type Limited struct {
	schema.Bucket
	// Rule is empty if it is not known which of several Quotas drops.
	Rule string `json:"rule"`
	// Quotas is set if a quota drops, and names each that it may be.
	Quotas []string `json:"quotas,omitempty"`
	// Shadow means that the rule only would drop.
	Shadow bool          `json:"shadow"`
	Zones  []schema.Zone `json:"zones"`
	// Ratio is the share that clients are told to drop, or that a quota does, and
	// Dropped what they say they dropped. Offered and Dropped are in requests a second.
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

// WhoIsLimited lists the buckets that a ratio or a quota drops: the most dropped
// first, and then those that shadow rules would drop.
func WhoIsLimited(services ...Service) []Limited {
	type key struct {
		bucket schema.Bucket
		rule   string
		quotas string
		shadow bool
	}
	var rows []Limited
	index := map[key]int{}
	add := func(k key, zone schema.Zone, ratio, offered, dropped float64, quotas ...string) {
		if ratio == 0 || offered == 0 {
			return
		}
		if _, ok := index[k]; !ok {
			index[k] = len(rows)
			rows = append(rows, Limited{Bucket: k.bucket, Rule: k.rule, Quotas: quotas, Shadow: k.shadow})
		}
		row := &rows[index[k]]
		row.Zones = append(row.Zones, zone)
		row.Offered += offered
		row.Dropped += dropped
		row.Ratio += (ratio - row.Ratio) * offered / row.Offered // the mean, weighted by traffic
	}
	addQuota := func(bucket schema.Bucket, shadow bool, zone schema.Zone, offered float64, q QuotaDrops) {
		k := key{bucket: bucket, quotas: strings.Join(q.Rules, "\n"), shadow: shadow}
		if len(q.Rules) == 1 {
			k.rule = q.Rules[0]
		}
		add(k, zone, q.Rate/offered, offered, q.Rate, q.Rules...)
	}
	for _, service := range services {
		for _, z := range service.Zones {
			for _, b := range z.Buckets {
				bucket := schema.Bucket{Service: service.Name, Caller: b.MarkedCaller(), Procedure: b.Procedure}
				enforced, shadow := DroppedBy(b.Ratio)
				own := b.OfLimits()
				add(key{bucket: bucket, rule: enforced}, z.Name, b.Ratio.Drop, own.Rate, own.Dropped)
				add(key{bucket: bucket, rule: shadow, shadow: true}, z.Name, b.Ratio.ShadowDrop, own.Rate, own.ShadowDropped)
				addQuota(bucket, false, z.Name, b.Rate, b.Quota)
				addQuota(bucket, true, z.Name, b.Rate, b.ShadowQuota)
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
