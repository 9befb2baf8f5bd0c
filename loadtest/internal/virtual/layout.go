package virtual

import (
	"slices"

	"github.com/grl/grl/schema"
)

// A Layout says which processes there are.
type Layout struct {
	Zones []Zone
	// Replicas of each aggregator and controller, and Shards in each zone. Zero
	// means 1.
	Replicas, Shards int
}

// A Zone has a number of clients. Clients are numbered zone by zone, from 0.
type Zone struct {
	Name    schema.Zone
	Clients int
}

// Regions returns the regions, in the order of their first zones.
func (l Layout) Regions() []string {
	var regions []string
	for _, z := range l.Zones {
		if r := z.Name.Region(); !slices.Contains(regions, r) {
			regions = append(regions, r)
		}
	}
	return regions
}
