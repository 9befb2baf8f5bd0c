package controller

import (
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

const (
	// With drops, ratios repeat every second. Without, a heartbeat is enough.
	dropTTL      = 5 * time.Second
	heartbeat    = 10 * time.Second
	heartbeatTTL = 30 * time.Second
	// The end of drops is repeated for this long, in case a message is lost.
	allClear = 3 * time.Second

	// NATS spends about 20 µs on each delivery. A service's early ratios may
	// take two thirds of one server's core, after a burst of fanOutCredit.
	deliveryCost = 30 * time.Microsecond
	fanOutCredit = 150 * time.Millisecond
	// And they come no faster than this in the long run, however few the clients.
	minSendCost = 20 * time.Millisecond

	// At most this many of a zone's clients report one service early in one look.
	earlyClients = 500
)

// An outbox is what a zone has been told.
type outbox struct {
	prompted      bool // someone is waiting for ratios
	dropping      bool
	sent, dropped time.Duration
}

// send returns the messages that are due and, if it held some back to spare
// NATS, when to try again.
func (s *service) send(now time.Duration, beat bool, room *arena) (out []*schema.Ratios, retry time.Duration) {
	wanted := s.changed
	for _, z := range s.zones {
		wanted = wanted || z.own && z.prompted
	}
	if !beat {
		if !wanted {
			return nil, pace.Never
		}
		if ready := s.fanOut.Ready(fanOutCredit); now < ready {
			return nil, ready
		}
	}
	s.placeProbes()
	rough := s.judge()
	deliveries := 0
	for _, z := range s.zones {
		// Totals from no client say that the last one has gone.
		if !z.own || z.clients == 0 {
			continue
		}
		entries := z.entries(&s.probes, rough, room)
		if z.due(now, beat, s.changed, len(entries) > 0) {
			out = append(out, s.message(z, entries))
			deliveries += z.clients
		}
	}
	if len(out) > 0 {
		s.fanOut.Spend(now, max(minSendCost, time.Duration(deliveries)*deliveryCost))
	}
	// However large the zone, the regular messages alone never run up a debt.
	s.fanOut.Forgive(now, pace.Interval)
	s.changed = false
	for _, r := range s.rules {
		r.markTold()
	}
	return out, pace.Never
}

// due reports whether the zone should be sent its ratios, and notes that it was.
func (o *outbox) due(now time.Duration, beat, changed, dropping bool) bool {
	if dropping || o.dropping {
		o.dropped = now
	}
	urgent := o.prompted || dropping != o.dropping || changed && dropping
	lately := o.dropped > 0 && now-o.dropped < allClear
	o.prompted, o.dropping = false, dropping
	if urgent || beat && (lately || now-o.sent > heartbeat-pace.Interval/2) {
		o.sent = now
		return true
	}
	return false
}

func (s *service) message(z *zone, entries []schema.Ratio) *schema.Ratios {
	m := &schema.Ratios{
		Version: schema.RatiosVersion, Service: s.name, Zone: z.name,
		TTLMillis: heartbeatTTL.Milliseconds(), Ratios: entries,
		Callers: s.callers, Procedures: s.procedures,
	}
	if len(entries) > 0 {
		m.TTLMillis = dropTTL.Milliseconds()
	}
	if len(s.rules) > 0 {
		m.EarlyGapMillis = pace.Look.Milliseconds() * int64((z.clients+earlyClients-1)/earlyClients)
	}
	return m
}
