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
	world   *virtual.World
	catchUp func(client int)
	clients []formulaClient
}

type formulaClient struct {
	count, drop float64
	expires     time.Duration
}

// latest is what each source last said.
type latest []struct {
	rate  float64
	heard time.Duration
}

func (l latest) set(source int, rate float64, now time.Duration) {
	l[source].rate, l[source].heard = rate, now
}

func (l latest) sum(now time.Duration) (sum float64, fresh bool) {
	for _, s := range l {
		if s.heard > 0 && now-s.heard <= pace.Hold {
			sum, fresh = sum+s.rate, true
		}
	}
	return sum, fresh
}

type formulaZone struct {
	name    schema.Zone
	first   int
	clients []*virtual.Node
}

func newFormula(w *virtual.World, s *Scenario, catchUp func(int)) decider {
	f := &formula{world: w, catchUp: catchUp, clients: make([]formulaClient, s.Clients())}
	zones := make([]*formulaZone, len(s.Layout.Zones))
	var controllers []*virtual.Node
	var totals []latest
	for _, region := range s.Layout.Regions() {
		n, heard := w.AddNode(virtual.Controller, schema.Place(region), 1), make(latest, len(zones))
		controllers, totals = append(controllers, n), append(totals, heard)
		n.Boot(func() { clear(heard) })
		w.Every(n, pace.Interval, func() { f.control(n, heard, zones, s.Limit) })
	}
	first := 0
	for i, z := range s.Layout.Zones {
		n, heard := w.AddNode(virtual.Aggregator, schema.Place(z.Name), 1), make(latest, z.Clients)
		n.Boot(func() { clear(heard) })
		w.Every(n, pace.Interval, func() {
			if sum, fresh := heard.sum(w.Now()); fresh {
				w.Publish(n, controllers, func(c int) { totals[c].set(i, sum, w.Now()) })
			}
		})
		zones[i] = &formulaZone{name: z.Name, first: first}
		for range z.Clients {
			f.addClient(zones[i], n, heard)
		}
		first += z.Clients
	}
	return f.decide
}

func (f *formula) addClient(z *formulaZone, aggregator *virtual.Node, heard latest) {
	i := len(z.clients)
	n, c := f.world.AddNode(virtual.Client, schema.Place(z.name), i+1), &f.clients[z.first+i]
	z.clients = append(z.clients, n)
	n.Boot(func() { *c = formulaClient{} })
	to := []*virtual.Node{aggregator}
	f.world.Every(n, pace.Interval, func() {
		f.catchUp(z.first + i)
		count := c.count
		c.count = 0
		f.world.Publish(n, to, func(int) { heard.set(i, count, f.world.Now()) })
	})
}

func (f *formula) control(n *virtual.Node, heard latest, zones []*formulaZone, limit float64) {
	const ttl = 5 * time.Second
	offered, fresh := heard.sum(f.world.Now())
	drop := 0.0
	if offered > limit {
		drop = (offered - limit) / offered
	}
	for _, z := range zones {
		if fresh && z.name.Region() == string(n.Place) {
			f.world.Publish(n, z.clients, func(i int) {
				f.catchUp(z.first + i)
				f.clients[z.first+i].drop, f.clients[z.first+i].expires = drop, f.world.Now()+ttl
			})
		}
	}
}

func (f *formula) decide(client int, _ *schema.Bucket, at time.Duration, draw uint32) core.Outcome {
	c := &f.clients[client]
	if c.count++; at < c.expires && float64(draw) < c.drop*(1<<32) {
		return core.Dropped
	}
	return core.Admitted
}

// newTokenBuckets is the design that came before: each proxy refills at an equal
// share of the limit, and saves up to 10 s of it. It sends no messages.
func newTokenBuckets(_ *virtual.World, s *Scenario, _ func(int)) decider {
	const savedSeconds = 10
	type bucket struct {
		spent float64
		at    time.Duration
	}
	buckets := make([]bucket, s.Clients())
	share := s.Limit / float64(len(buckets))
	return func(client int, _ *schema.Bucket, at time.Duration, _ uint32) core.Outcome {
		b := &buckets[client]
		if at > b.at {
			b.spent, b.at = max(0, b.spent-share*(at-b.at).Seconds()), at
		}
		if b.spent+1 > max(1, savedSeconds*share) {
			return core.Dropped
		}
		b.spent++
		return core.Admitted
	}
}
