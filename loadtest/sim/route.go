package sim

import (
	"math/rand/v2"
	"time"
)

// A route chooses the clients for one stream's requests.
type route struct {
	stream *Stream
	rng    *rand.Rand
	// clients are those of within that get the requests while they live.
	within, clients, living []*client
	picked, moved           int
}

func newRoute(stream *Stream, rng *rand.Rand, fleet []*client) *route {
	r := &route{stream: stream, rng: rng}
	for _, c := range fleet {
		if stream.Where.Contains(c.zone()) {
			r.within = append(r.within, c)
		}
	}
	r.clients = r.within
	if stream.Clients > 0 {
		r.clients = r.within[:min(stream.Clients, len(r.within))]
	}
	return r
}

func (r *route) pick(at time.Duration) *client {
	switch s := r.stream; {
	case s.InTurn > 0:
		return r.clients[int(at/s.InTurn)%len(r.clients)]
	case s.Pick == PickRoundRobin || s.Pick == PickSticky:
		r.picked++
		return r.clients[(r.picked-1)%len(r.clients)]
	}
	return r.clients[r.rng.IntN(len(r.clients))]
}

// reach returns the client that gets a request which was meant for c. It draws
// nothing, so a death changes none of the later arrivals.
func (r *route) reach(c *client) *client {
	if len(r.living) == 0 || !c.node.Dead() {
		return c
	}
	r.moved++
	return r.living[(r.moved-1)%len(r.living)]
}

// findLiving leaves the list empty for a stream that does not reroute.
func (r *route) findLiving() {
	if !r.stream.Reroute {
		return
	}
	r.living = r.living[:0]
	for _, c := range r.within {
		if !c.node.Dead() {
			r.living = append(r.living, c)
		}
	}
}
