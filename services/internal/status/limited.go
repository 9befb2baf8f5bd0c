package status

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/live"
)

const maxLimited = 1000

// limited lists the buckets that have traffic and a ratio, in the order of Status.Limited.
func limited(services []live.Service) []Limited {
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
				bucket, r := schema.Bucket{Service: service.Name, Caller: b.Caller, Procedure: b.Procedure}, b.Ratio
				add(key{bucket, r.Rule, false}, z.Name, r.Drop, b.Rate, b.Dropped)
				add(key{bucket, cmp.Or(r.ShadowRule, r.Rule), true}, z.Name, r.ShadowDrop, b.Rate, b.ShadowDropped)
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
	return rows[:min(len(rows), maxLimited)]
}
