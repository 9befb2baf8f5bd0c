package quota

import (
	"context"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// This file has what only Envoy's rate limit protocol asks of quotas.

const (
	// ownLimitRule names the limit that a descriptor brings with it.
	ownLimitRule = "descriptor-limit"
	// assumedClients sizes leases for a service whose broadcasts are not followed here.
	assumedClients = 100
)

// Unruled returns a Service with no quotas, for descriptors that bring their own.
func (c *Client) Unruled(name string) *Service {
	s := &Service{client: c, name: schema.Bucket{Service: name}.Clean().Service, index: match.NewQuotas(nil), ownLimits: new(counts)}
	s.control.Store(&wire.Control{Clients: assumedClients})
	return s
}

// AppendOwnClaim is AppendClaims for a descriptor that brings its own limit. That holds
// for each set of its values, and takes the place of the rules' quotas.
func (s *Service) AppendOwnClaim(claims []Claim, r *match.Request, part Claim, count int64, window schema.Window, now time.Time) []Claim {
	q := &schema.Quota{Count: count, Window: window}
	for _, e := range r.Descriptor {
		q.Descriptor = append(q.Descriptor, e.Key)
	}
	q.Per = q.Descriptor.Attributes()
	part.quota = &quota{Rule: &schema.Rule{Name: ownLimitRule, Quota: q}, service: s, counts: s.ownLimits}
	return s.appendClaim(claims, r, part, now)
}

func (c *Claim) ofDescriptor() bool { return len(c.quota.Quota.Descriptor) > 0 }

// Counted removes the claims under quotas that are unlimited, or that another of the
// request's quotas replaces.
func Counted(claims []Claim) []Claim {
	var replaced []string
	for i := range claims {
		replaced = append(replaced, claims[i].quota.Quota.Replaces...)
	}
	return slices.DeleteFunc(claims, func(c Claim) bool {
		return c.quota.Quota.Count == schema.Unlimited || slices.Contains(replaced, c.quota.Name)
	})
}

// Refresh follows RefuseKnown. The answer has a status for each descriptor, so those
// that were not refused need a true count, which memory may not have.
func (s *Service) Refresh(ctx context.Context, claims []Claim) {
	s.look(ctx, claims, func(c *Claim) bool { return c.ofDescriptor() && !c.Refused })
}

// look judges the chosen claims, and charges nothing.
func (s *Service) look(ctx context.Context, claims []Claim, chosen func(*Claim) bool) {
	var looks []Claim
	for i := range claims {
		if c := &claims[i]; chosen(c) {
			looks = append(looks, Claim{Part: i, quota: c.quota, counter: c.counter, end: c.end, quiet: true})
		}
	}
	if len(looks) == 0 {
		return
	}
	s.client.leases.take(ctx, looks)
	for _, look := range looks {
		c := &claims[look.Part]
		c.Left = min(look.Left, c.quota.Quota.Count)
		c.Refused = c.Left < max(c.Cost, 1)
	}
}

// overdraw follows a refusal, and charges the costs that may be for a request that was
// already served. Left uncounted, they would leave a remainder for which every later
// look is admitted. It reports whether the request was served, as far as it can tell:
// Envoy may have sent the look to another gateway.
func (s *Service) overdraw(claims []Claim) (served bool) {
	served = !slices.ContainsFunc(claims, func(c Claim) bool {
		return c.Refused && !c.Shadow() && (!c.mayBeLate || !c.quota.counts.looked.Load())
	})
	var debts []Claim
	for i := range claims {
		c := &claims[i]
		if c.mayBeLate && (served || c.Refused && c.Left > 0) {
			debts = append(debts, *c)
			c.Left = max(0, c.Left-c.Cost)
		}
		if served && !c.Shadow() {
			c.Refused, c.Overdrawn = false, c.Refused
		}
	}
	s.client.leases.charge(debts)
	return served
}

// Refund gives the claims' costs back, and finds what is then left. A counter stops at zero.
func (s *Service) Refund(ctx context.Context, claims []Claim) {
	l := s.client.leases
	l.mu.Lock()
	for i := range claims {
		a := l.accountFor(&claims[i])
		most := a.quota - a.left() // offline, the counter cannot stop it
		if !l.alone(a) {
			most = wire.MaxUnits + a.owed
		}
		a.owed, a.heard = a.owed-max(0, min(claims[i].Cost, most)), 0
		l.serve(a)
	}
	l.mu.Unlock()
	s.look(ctx, claims, func(*Claim) bool { return true })
	for i := range claims {
		claims[i].Refused = false
	}
}
