package quota

import (
	"context"
	"slices"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
)

// Judge takes a request's parts through their limits, and then its claims through their
// quotas. It returns the claims, or none if a limit refused the request first.
func Judge(ctx context.Context, meter *core.Meter, service string, parts []core.Part, claims []Claim) []Claim {
	if len(claims) == 0 {
		meter.DecideParts(service, parts)
		return nil
	}
	s := claims[0].quota.service
	if s.RefuseKnown(claims) {
		// The limits are spared, so that a key that is used up cannot crowd others out of them.
		meter.Refuse(service, parts)
		s.Refresh(ctx, claims)
		return claims
	}
	var taken []Claim
	meter.DecidePartsThen(service, parts, func() core.Outcome {
		taken = claims
		switch {
		case s.Take(ctx, claims):
			return core.Dropped
		case slices.ContainsFunc(claims, func(c Claim) bool { return c.Refused }):
			return core.ShadowDropped
		}
		return core.Admitted
	})
	return taken
}

// NewClosed returns a Client for each zone of a fleet that has no controller to call.
// They share one table of accounts, which are then the true counts. Do not Run them.
func NewClosed(zones []schema.Zone) []*Client {
	var clients []*Client
	for i, zone := range zones {
		// On a clock that stands still, what an account has heard never grows old.
		clients = append(clients, New(zone, func() time.Duration { return 1 }))
		clients[i].leases = clients[0].leases
		clients[i].leases.whole = true
		clients[i].leases.offline.Store(true)
	}
	return clients
}

// Sweep forgets the windows that have ended, as Run does by itself.
func (c *Client) Sweep(now time.Time) { c.leases.sweep(now) }
