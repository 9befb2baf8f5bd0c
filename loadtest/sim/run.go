package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// Epoch is the wall-clock time at which every run starts.
var Epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// Run plays a scenario under a law. The same arguments give the same result.
func Run(ctx context.Context, s *Scenario, law Law, seed uint64) (*Result, error) {
	return runWatched(ctx, s, law, seed, nil)
}

// A decision is one request, and what became of it.
type decision struct {
	at      time.Duration
	client  *client
	stream  int
	bucket  schema.Bucket
	cost    uint64
	outcome core.Outcome
}

type client struct {
	node       *virtual.Node
	decide     decider
	shortLived bool
}

func (c *client) zone() schema.Zone { return schema.Zone(c.node.Place) }

// A run is one play of a scenario.
type run struct {
	world  *virtual.World
	start  starter
	draws  *rand.PCG
	scores *scores
	watch  func(decision)
}

// runWatched is Run, and shows each decision to watch if that is not nil.
func runWatched(ctx context.Context, s *Scenario, law Law, seed uint64, watch func(decision)) (*Result, error) {
	setUp := laws[law]
	if setUp == nil {
		return nil, fmt.Errorf("unknown law %q", law)
	}
	if s.Rules != nil && !law.RunsRules() {
		return nil, fmt.Errorf("%s holds one limit, and cannot run a scenario's rules", law)
	}
	world := virtual.NewWorld(seed, Epoch, s.Network)
	r := &run{world: world, start: setUp(world, s), draws: rand.NewPCG(seed, 3), scores: newScores(s), watch: watch}
	requests := newTraffic(s, seed, r.startFleet(s.Layout))
	for _, f := range s.Faults {
		f.schedule(world, requests.delay, requests.findLiving)
	}
	world.At(s.Warmup, func() { world.Sent = virtual.Messages{} })

	for start := time.Duration(0); start < s.Duration; start += time.Second {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		requests.play(start, r.serve)
		world.RunUntil(start + time.Second)
	}
	return r.scores.result(law, seed, world.Sent), nil
}

func (r *run) startFleet(layout virtual.Layout) (clients []*client) {
	for _, z := range layout.Zones {
		for i := range z.Clients {
			n := r.world.AddNode(virtual.Client, schema.Place(z.Name), i+1)
			clients = append(clients, &client{node: n, decide: r.start(n)})
		}
	}
	return clients
}

// serve brings the world to the request's time, and decides the request there.
func (r *run) serve(src *source, req request) {
	r.world.RunThrough(req.at)
	if src.ShortLived != nil && !req.client.shortLived {
		r.startShortLived(src, req)
		return
	}
	bucket := src.name(req)
	c := src.route.reach(req.client)
	outcome := c.decide(bucket, src.cost(), uint32(r.draws.Uint64()))
	r.scores.count(src, req, outcome)
	if r.watch != nil {
		r.watch(decision{req.at, c, src.index, *bucket, src.cost(), outcome})
	}
	src.answer(req, outcome)
}

// startShortLived starts a client in the zone of the one that an arrival picked.
func (r *run) startShortLived(src *source, arrival request) {
	n := r.world.AddGuest(arrival.client.zone())
	first := arrival
	first.at += src.ShortLived.Wait
	first.client = &client{node: n, decide: r.start(n), shortLived: true}
	src.waiting.push(first)
	r.world.At(first.at+src.ShortLived.Lifetime, n.Leave)
}
