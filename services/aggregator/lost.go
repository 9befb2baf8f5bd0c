package aggregator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/status"
)

const (
	// A client that has turned to another NATS server is back by then.
	lostAfter = 3 * time.Second
	// A client stops reporting a service that has been idle for twice as long, and
	// with no service left it says nothing, not even that it is closing.
	mayRetireAfter  = 5 * time.Minute
	maxLostReported = 200
)

// A loss is the clients of a stream that fell silent without a final report.
// They were killed, or are cut off and admit everything.
type loss struct {
	// lost have not been replaced, and had is how many the zone had with them.
	lost, had int
	since     time.Duration
}

// lose is for a client that has just been withdrawn for its silence.
func (c *Core) lose(now time.Duration, s *stream, from *client, last *report) {
	retired := !from.lasting && last.heard-from.busy > mayRetireAfter
	if from.left != 0 || from.reporting(now) || retired {
		return
	}
	l := c.losses[s.key]
	if l == nil {
		if len(c.losses) >= maxStreams {
			return
		}
		l = &loss{since: now}
		c.losses[s.key] = l
	}
	l.lost, l.had = l.lost+1, max(l.had, last.among)
	c.recount(s.key, len(s.reports))
}

// replace takes a client that is new to a stream for one that it lost.
func (c *Core) replace(s *stream) {
	if l := c.losses[s.key]; l != nil {
		l.lost--
		c.recount(s.key, len(s.reports))
	}
}

// recount takes a number of clients that the zone is known to have.
func (c *Core) recount(key streamKey, clients int) {
	l := c.losses[key]
	if l.lost = min(l.lost, l.had-clients); l.lost <= 0 {
		delete(c.losses, key)
	}
}

// learnClients takes the controller's count of the whole zone, since a lost
// client's replacement may report on another aggregator's shard.
func (c *Core) learnClients(now time.Duration, m *wire.Broadcast) {
	if m.Control == nil || c.shards == wire.AllShards {
		return
	}
	key := streamKey{string(m.Zone), m.Service}
	if s := c.streams[key]; s != nil {
		s.zoneClients = m.Control.ZoneClients
	}
	// Any sooner, the count may still include the lost.
	if l := c.losses[key]; l != nil && now-l.since > pace.Hold {
		c.recount(key, m.Control.ZoneClients)
	}
}

// lostClients puts the services that have lost the largest share first.
func (c *Core) lostClients(now time.Duration) (all []status.LostClients) {
	maps.DeleteFunc(c.losses, func(_ streamKey, l *loss) bool { return now-l.since > status.LostFor })
	for key, l := range c.losses {
		if now-l.since >= lostAfter {
			all = append(all, status.LostClients{
				Zone: schema.Zone(key.zone), Service: key.service, Lost: l.lost, Had: l.had, Age: status.In(now - l.since + pace.Hold)})
		}
	}
	slices.SortFunc(all, func(a, b status.LostClients) int {
		return cmp.Or(b.Lost*a.Had-a.Lost*b.Had, cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Service, b.Service))
	})
	return all[:min(len(all), maxLostReported)]
}
