package controller

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// ratioOf returns what all the rules together do to a bucket or a pattern in a
// zone. It leaves the names out, so that results can be compared.
func (s *service) ratioOf(zone schema.Zone, key wire.Key) (entry schema.Ratio) {
	served, unshadowed := 1.0, 1.0
	var most, mostShadow float64
	for i, group := range s.index.Groups(key) {
		r := s.rules[i]
		ratio := r.ratio(zone, group)
		share, largest, name := &served, &most, &entry.Rule
		if ratio < 1 && !match.Enforced(&r.Rule, zone) {
			share, largest, name = &unshadowed, &mostShadow, &entry.ShadowRule
		}
		if dropped := *share * (1 - ratio); dropped > *largest {
			*largest, *name = dropped, r.Name
		}
		*share *= ratio
	}
	entry.Drop, entry.ShadowDrop = round(1-served), round(served*(1-unshadowed))
	if entry.ShadowDrop == 0 {
		entry.ShadowRule = ""
	}
	if entry.Drop == 0 {
		entry.Rule = entry.ShadowRule
	}
	return entry
}

func drops(r schema.Ratio) bool { return r.Drop > 0 || r.ShadowDrop > 0 }

// entries lists a zone's ratios in at most so many bytes: the exact ones, then
// the patterns. A bucket with no drops has an entry only if the patterns may be
// wrong about it.
func (s *service) entries(z *zone, patterns []pattern, room int) []schema.Ratio {
	if len(patterns) == 0 {
		return []schema.Ratio{}
	}
	broad, used, whole := s.patternEntries(z.name, patterns, room/2)
	room -= used
	var exact []schema.Ratio
	// Heaviest first, so that the lightest are left to the patterns.
	for _, b := range z.buckets() {
		entry := s.ratioOf(z.name, b.Key())
		entry.Caller, entry.Procedure = b.Caller, b.Procedure
		if !drops(entry) && whole {
			continue
		}
		room -= entryBytes(&entry)
		if room < 0 {
			break
		}
		exact = append(exact, entry)
	}
	if all := append(exact, broad...); slices.ContainsFunc(all, drops) {
		return all
	}
	return []schema.Ratio{}
}

// buckets returns each of the zone's buckets once, heaviest first.
func (z *zone) buckets() (buckets []*wire.BucketTotal) {
	shards := 0
	for src := range z.replicas.Followed {
		buckets, shards = append(buckets, src.Totals.Buckets...), shards+1
	}
	slices.SortStableFunc(buckets, func(a, b *wire.BucketTotal) int { return cmp.Compare(b.Rate, a.Rate) })
	if shards == 1 {
		return buckets
	}
	seen := make(map[wire.Key]bool, len(buckets))
	return slices.DeleteFunc(buckets, func(b *wire.BucketTotal) bool {
		key := b.Key()
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}
