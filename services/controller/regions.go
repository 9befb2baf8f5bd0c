package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/status"
)

const (
	// A link between regions has turned to another server by then.
	regionLostAfter = 5 * time.Second
	maxRegions      = 256
)

// lastTotals are the latest that came from another region.
type lastTotals struct {
	service string
	heard   time.Duration
}

// hearRegion forgets a region whose last word is that it has no clients: it was drained.
func (c *Core) hearRegion(now time.Duration, t *wire.Totals) {
	region := schema.Zone(t.Zone).Region()
	switch _, known := c.others[region]; {
	case c.region == "" || c.region == region:
	case t.Clients == 0:
		delete(c.others, region)
	case known || len(c.others) < maxRegions:
		c.others[region] = lastTotals{t.Service, now}
	}
}

// lostRegions returns those that fell silent while they had clients under a global rule.
func (c *Core) lostRegions(now time.Duration) (lost []string) {
	maps.DeleteFunc(c.others, func(_ string, last lastTotals) bool {
		return now-last.heard > status.LostFor || !hasGlobal(c.rules[last.service])
	})
	for region, last := range c.others {
		if now-last.heard > regionLostAfter {
			lost = append(lost, region)
		}
	}
	slices.Sort(lost)
	return lost
}

func hasGlobal(rules []schema.Rule) bool {
	return slices.ContainsFunc(rules, func(r schema.Rule) bool { return isGlobal(&r) })
}
