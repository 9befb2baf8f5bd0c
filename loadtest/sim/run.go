package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// A Law is a way to hold a limit.
type Law string

// The laws.
const (
	GRL         Law = "grl"
	Formula     Law = "formula"
	TokenBucket Law = "token-bucket"
)

// A decider answers a request that came to a client at the given time.
type decider func(client int, b *schema.Bucket, at time.Duration, draw uint32) core.Outcome

// Each law sets up its processes. They call catchUp before they read or change
// a client's state, which serves the requests that have arrived by then.
var laws = map[Law]func(w *virtual.World, s *Scenario, catchUp func(client int)) decider{
	GRL: newGRL, Formula: newFormula, TokenBucket: newTokenBuckets,
}

func newGRL(w *virtual.World, s *Scenario, catchUp func(int)) decider {
	fleet := virtual.NewFleet(w, virtual.FleetConfig{Layout: s.Layout, Rules: s.rules(), Services: []string{service}, CatchUp: catchUp})
	return func(client int, b *schema.Bucket, _ time.Duration, draw uint32) core.Outcome {
		outcome, _ := fleet.Decide(client, b, 1, draw)
		return outcome
	}
}

// Epoch is the wall-clock time at which every run starts.
var Epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// Run plays a scenario under a law. The same arguments give the same result.
func Run(ctx context.Context, s *Scenario, law Law, seed uint64) (*Result, error) {
	setUp := laws[law]
	if setUp == nil {
		return nil, fmt.Errorf("unknown law %q", law)
	}
	if law != GRL && s.Rules != nil {
		return nil, errors.New("a baseline holds one limit, and cannot run a scenario's rules")
	}
	world := virtual.NewWorld(seed, Epoch, s.Network)
	requests, scores := newTraffic(s, seed), newScores(s)
	draws := rand.NewPCG(seed, 3)
	var decide decider
	catchUp := func(client int) {
		serve(requests.lanes[client], world.Now(), func(src *source, r request) core.Outcome {
			if src.rename != nil {
				src.rename(&src.bucket)
			}
			outcome := decide(client, &src.bucket, r.at, uint32(draws.Uint64()))
			scores.count(src.index, r, outcome)
			return outcome
		})
	}
	decide = setUp(world, s, catchUp)
	catchUpAll := func() {
		for client := range requests.lanes {
			catchUp(client)
		}
	}
	for _, f := range s.Faults {
		world.At(f.At+requests.delay, func() {
			if repairs := f.inject(world); f.For > 0 {
				// Or a client that restarts would be handed the requests that it missed.
				world.At(world.Now()+f.For, catchUpAll)
				for _, repair := range repairs {
					world.At(world.Now()+f.For, repair)
				}
			}
		})
	}
	world.At(s.Warmup, func() { world.Sent = virtual.Messages{} })

	for second := range int(s.Duration / time.Second) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		requests.generate(second)
		world.RunUntil(time.Duration(second+1) * time.Second)
		catchUpAll()
	}
	return scores.result(law, seed, world.Sent), nil
}
