package virtual

import (
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/aggregator"
)

// A Limiter stands in for the shell around a client's core.
type Limiter struct {
	node    *Node
	zone    *fleetZone
	meter   *core.Meter
	catchUp func()
}

// AddLimiter boots a client on n, which must be in one of the fleet's zones.
func (f *Fleet) AddLimiter(n *Node) *Limiter {
	zone := schema.Zone(n.Place)
	l := &Limiter{node: n, zone: f.zones[zone], catchUp: func() {}}
	l.zone.clients.Add(n, l)
	clock := func() time.Duration { return n.Now().Mono }
	n.Boot(func() {
		l.meter = core.New(core.Config{ID: n.ID(), Zone: zone, Services: f.cfg.Services, Clock: clock}, n.Now())
		f.world.At(f.world.Now(), func() { l.send(l.meter.Subscribe().Reports) })
	})
	n.Stopping = func() {
		l.catchUp()
		l.send(l.meter.Close(n.Now()))
	}
	f.world.Every(n, pace.Look, func() {
		l.catchUp()
		if !f.world.Connected(n) {
			l.meter.Disconnected(n.Now())
		}
		l.send(l.meter.Tick(n.Now()).Reports)
	})
	return l
}

// Decide judges a request. A client that is down stands in nobody's way.
func (l *Limiter) Decide(b *schema.Bucket, cost uint64) (core.Outcome, string) {
	if l.node.dead {
		return core.Admitted, ""
	}
	return l.meter.Decide(b.Service, b.Caller, b.Procedure, cost)
}

func (l *Limiter) apply(m *wire.Broadcast) {
	l.catchUp()
	l.meter.Apply(l.node.Now(), m)
}

func (l *Limiter) send(reports []*wire.Report) {
	shards := l.zone.shards
	for _, r := range reports {
		shards[wire.Shard(r.Stamp.Source)%len(shards)].receive(l.node, func(c *aggregator.Core, now pace.Instant) { c.Receive(now, r) })
	}
}
