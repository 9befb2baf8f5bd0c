package sim

import (
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

// formula is the published design: each tier acts on a one-second tick of its
// own, and the ratio is (offered - limit) / offered. It holds silent sources
// and fails open as GRL does, and has no replicas or shards.
type formula struct {
	world *virtual.World
	zones []*formulaZone
}

type formulaZone struct {
	name       schema.Zone
	aggregator virtual.Audience[latest]
	clients    virtual.Audience[*formulaClient]
}

type formulaClient struct {
	count   uint64
	drop    float64
	expires time.Duration
}

// latest is what each source last said.
type latest map[*virtual.Node]reading

type reading struct {
	count uint64
	heard time.Duration
}

// sum forgets the sources that have been silent for too long.
func (l latest) sum(now time.Duration) (sum uint64, fresh bool) {
	for source, r := range l {
		if now-r.heard > pace.Hold {
			delete(l, source)
		} else {
			sum += r.count
		}
	}
	return sum, len(l) > 0
}

func newFormula(w *virtual.World, s *Scenario) starter {
	f := &formula{world: w}
	var controllers virtual.Audience[latest]
	for _, region := range s.Layout.Regions() {
		n, heard := w.AddNode(virtual.Controller, schema.Place(region), 1), latest{}
		controllers.Add(n, heard)
		n.Boot(func() { clear(heard) })
		w.Every(n, pace.Interval, func() { f.control(n, heard, s.Limit) })
	}
	byName := map[schema.Zone]*formulaZone{}
	for _, z := range s.Layout.Zones {
		n, heard := w.AddNode(virtual.Aggregator, schema.Place(z.Name), 1), latest{}
		n.Boot(func() { clear(heard) })
		w.Every(n, pace.Interval, func() {
			if sum, fresh := heard.sum(w.Now()); fresh {
				controllers.Publish(n, func(totals latest) { totals[n] = reading{sum, w.Now()} })
			}
		})
		zone := &formulaZone{name: z.Name}
		zone.aggregator.Add(n, heard)
		f.zones, byName[z.Name] = append(f.zones, zone), zone
	}
	return func(n *virtual.Node) decider { return f.addClient(n, byName[schema.Zone(n.Place)]) }
}

func (f *formula) addClient(n *virtual.Node, z *formulaZone) decider {
	c := &formulaClient{}
	z.clients.Add(n, c)
	n.Boot(func() { *c = formulaClient{} })
	f.world.Every(n, pace.Interval, func() {
		count := c.count
		c.count = 0
		z.aggregator.Publish(n, func(heard latest) { heard[n] = reading{count, f.world.Now()} })
	})
	return func(_ *schema.Bucket, cost uint64, draw uint32) core.Outcome {
		c.count += cost
		if f.world.Now() < c.expires && float64(draw) < c.drop*(1<<32) {
			return core.Dropped
		}
		return core.Admitted
	}
}

func (f *formula) control(n *virtual.Node, heard latest, limit float64) {
	const ttl = 5 * time.Second
	sum, fresh := heard.sum(f.world.Now())
	drop := 0.0
	if offered := float64(sum); offered > limit {
		drop = (offered - limit) / offered
	}
	for _, z := range f.zones {
		if fresh && z.name.Region() == string(n.Place) {
			z.clients.Publish(n, func(c *formulaClient) { c.drop, c.expires = drop, f.world.Now()+ttl })
		}
	}
}

// newTokenBuckets is the design that came before: each proxy refills at an equal
// share of the limit, and saves up to 10 s of it. It sends no messages.
func newTokenBuckets(w *virtual.World, s *Scenario) starter {
	const savedSeconds = 10
	share := s.Limit / float64(s.Clients())
	return func(*virtual.Node) decider {
		var bucket tokenBucket
		return func(_ *schema.Bucket, cost uint64, _ uint32) core.Outcome {
			if bucket.take(w.Now(), float64(cost), share, max(1, savedSeconds*share)) {
				return core.Admitted
			}
			return core.Dropped
		}
	}
}
