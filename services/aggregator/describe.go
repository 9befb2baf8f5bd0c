package aggregator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/status"
)

// A report names at most this many zones, so that it fits a message.
const maxZonesReported = 1000

// Describe adds what the aggregator hears to its NATS stats.
func (s *Service) Describe(r *status.Report) {
	r.Place, r.Shards = schema.Place(s.cfg.Zone), s.cfg.Mask()
	s.loop.Do(func(now pace.Instant) { r.Zones = s.core.zones(now.Mono) })
	if s.publisher != nil {
		r.Trouble(s.publisher.Trouble())
	}
	if at := s.lostAt.Load(); at != nil && time.Since(*at) < status.Recently {
		r.Trouble(fmt.Errorf("archive loss: counts were left out %v ago, by a full queue or a wrong clock", status.In(time.Since(*at))))
	}
}

// zones counts each client once, however many services it reports.
func (c *Core) zones(now time.Duration) (zones []status.ZoneReport) {
	clients, learnt := map[string]int{}, map[string]time.Duration{}
	for _, cl := range c.clients {
		if cl.reporting(now) {
			clients[cl.zone]++
		}
	}
	for key, s := range c.streams {
		learnt[key.zone] = max(learnt[key.zone], s.learnt)
	}
	for zone, n := range clients {
		z := status.ZoneReport{Zone: schema.Zone(zone), Clients: n}
		if at := learnt[zone]; at > 0 {
			z.RatiosAge = new(status.In(now - at))
		}
		zones = append(zones, z)
	}
	slices.SortFunc(zones, func(a, b status.ZoneReport) int { return cmp.Or(b.Clients-a.Clients, cmp.Compare(a.Zone, b.Zone)) })
	return zones[:min(len(zones), maxZonesReported)]
}
