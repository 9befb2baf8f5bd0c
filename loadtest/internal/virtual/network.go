package virtual

import (
	"slices"
	"time"

	"github.com/grl/grl/schema"
)

// Network describes what happens to a message.
type Network struct {
	// Delay, a random part of Jitter, and RegionDelay if it leaves its region.
	Delay, Jitter, RegionDelay time.Duration
	// ServerCost is what each delivery takes of the receiving place's NATS
	// server, which makes one at a time.
	ServerCost time.Duration
	// Loss and Duplicates are shares of deliveries.
	Loss, Duplicates float64
}

// HealthyNetwork is a healthy network of two or more distant regions.
var HealthyNetwork = Network{
	Delay: 500 * time.Microsecond, Jitter: time.Millisecond,
	RegionDelay: 30 * time.Millisecond, ServerCost: 20 * time.Microsecond,
}

// Messages counts what each role has published, and the deliveries to clients.
type Messages struct {
	Reports         int `json:"reports"`
	Totals          int `json:"totals"`
	Ratios          int `json:"ratios"`
	RatioDeliveries int `json:"ratio_deliveries"`
}

type network struct {
	Network
	// Sent may be read and reset at any time.
	Sent Messages

	busy          map[schema.Place]*time.Duration
	cuts, outages []schema.Place
}

func newNetwork(net Network) network {
	return network{Network: net, busy: map[schema.Place]*time.Duration{}}
}

func (n *network) server(place schema.Place) *time.Duration {
	if n.busy[place] == nil {
		n.busy[place] = new(time.Duration)
	}
	return n.busy[place]
}

// Publish delivers one message to each of the given nodes that it can reach.
// deliver gets the receiver's index in to.
func (w *World) Publish(from *Node, to []*Node, deliver func(i int)) {
	switch from.Role {
	case Client:
		w.Sent.Reports++
	case Aggregator:
		w.Sent.Totals++
	case Controller:
		w.Sent.Ratios++
		w.Sent.RatioDeliveries += len(to)
	}
	for i, n := range to {
		if !w.reaches(from, n) || w.chance(w.Loss+n.loss) {
			continue
		}
		w.send(from, n, func() { deliver(i) })
		if w.chance(w.Duplicates) {
			w.send(from, n, func() { deliver(i) })
		}
	}
}

func (w *World) chance(share float64) bool { return share > 0 && w.rng.Float64() < share }

func (w *World) send(from, to *Node, deliver func()) {
	for _, end := range [...]*Node{from, to} {
		if end.stalled {
			end.hold(func() { w.send(from, to, deliver) })
			return
		}
	}
	*to.server = max(*to.server, w.now) + w.ServerCost
	at := *to.server + w.Delay + to.delay + w.Phase(w.Jitter+1)
	if schema.Zone(from.Place).Region() != schema.Zone(to.Place).Region() {
		at += w.RegionDelay
	}
	w.At(at, func() {
		switch {
		case to.dead:
		case to.frozen:
			to.backlog = append(to.backlog, deliver)
		default:
			deliver()
		}
	})
}

func (w *World) reaches(from, to *Node) bool {
	for _, place := range w.cuts {
		if within(from.Place, place) != within(to.Place, place) {
			return false
		}
	}
	return w.Connected(from) && w.Connected(to)
}

// Connected reports whether the node's NATS server is up.
func (w *World) Connected(n *Node) bool {
	return !slices.ContainsFunc(w.outages, func(place schema.Place) bool { return within(n.Place, place) })
}

// Partition cuts a place off from the rest, and returns what heals the cut.
func (w *World) Partition(place schema.Place) (heal func()) {
	w.cuts = append(w.cuts, place)
	return func() { w.cuts = removeOne(w.cuts, place) }
}

// Outage stops NATS in a place, or everywhere, and returns what restores it.
func (w *World) Outage(place schema.Place) (restore func()) {
	w.outages = append(w.outages, place)
	return func() {
		w.outages = removeOne(w.outages, place)
		for _, n := range w.Nodes("", place, 0) {
			if n.Reconnected != nil && !n.dead {
				n.Reconnected()
			}
		}
	}
}

func removeOne(places []schema.Place, place schema.Place) []schema.Place {
	i := slices.Index(places, place)
	return slices.Delete(places, i, i+1)
}
