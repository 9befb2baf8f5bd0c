// Package quota is the client's side of quotas. It finds the counters that a
// request draws on, and decides from memory while it holds a lease of units or
// knows that none are left. Otherwise it calls a controller, with a deadline.
//
// A unit is added to its counter before it is spent, so no quota is passed while
// calls are answered. When one is not, the client goes by what it last heard and
// what it has spent since, and owes that to the counter.
package quota

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// A Client is safe for concurrent use.
type Client struct {
	zone schema.Zone
	// services has those with quotas. Their rules outlast an outage.
	services atomic.Pointer[map[string]*Service]
	setting  sync.Mutex
	closed   bool
	leases   *leases
}

// A Service is the quotas of one service that count this zone.
type Service struct {
	// Needs has the attributes that they look at, each with whether its value is a key
	// that must not be shown. Nothing may write to it.
	Needs map[string]bool

	client    *Client
	name      string
	index     *match.Quotas
	quotas    []*quota
	ownLimits *counts
	control   atomic.Pointer[wire.Control]
}

type quota struct {
	*schema.Rule
	service *Service
	shadow  bool
	counts  *counts
}

type counts struct {
	admitted, dropped, shadowDropped atomic.Uint64
	// looked means that someone asks about the quota without counting.
	looked atomic.Bool
}

func (q *quota) clients() int64 { return int64(q.service.control.Load().ClientsIn(q.Scope)) }

// New returns a Client with no quotas. clock is monotonic.
func New(zone schema.Zone, clock func() time.Duration) *Client {
	c := &Client{zone: zone, leases: &leases{
		clock: clock, accounts: map[wire.Counter]*account{}, open: map[*account]struct{}{},
		calls: calls{pending: map[uint64]*call{}}, wake: make(chan struct{}, 1),
	}}
	c.services.Store(&map[string]*Service{})
	return c
}

// Run makes the calls until ctx ends, and then gives back what the Client holds.
// From then on no service has quotas.
func (c *Client) Run(ctx context.Context, send Sender) {
	c.leases.run(ctx, send)
	c.setting.Lock()
	defer c.setting.Unlock()
	c.services.Store(&map[string]*Service{})
	c.closed = true
}

// NoteAnswer takes the answer to a call.
func (c *Client) NoteAnswer(m *wire.QuotaAnswer) { c.leases.noteAnswer(m) }

// NoteFreed takes the news that a counter has units again.
func (c *Client) NoteFreed(m *wire.QuotaFreed) { c.leases.noteFreed(m) }

// Offline reports whether the Client is going by its own counts.
func (c *Client) Offline() bool { return c.leases.offline.Load() }

// SetRules takes a service's rules, of both kinds.
func (c *Client) SetRules(name string, rules []schema.Rule, control *wire.Control) {
	c.setting.Lock()
	defer c.setting.Unlock()
	old := c.Service(name)
	s := &Service{client: c, name: name, index: match.NewQuotas(rules), Needs: map[string]bool{}, ownLimits: new(counts)}
	if c.closed || old == nil && len(s.index.Rules) == 0 {
		return
	}
	s.control.Store(control)
	named := match.NamedKeys(rules)
	kept := map[string]*counts{}
	if old != nil {
		s.ownLimits = old.ownLimits
		for _, q := range old.quotas {
			kept[q.Name] = q.counts
		}
	}
	for i := range s.index.Rules {
		r := &s.index.Rules[i]
		if kept[r.Name] == nil {
			kept[r.Name] = new(counts)
		}
		s.quotas = append(s.quotas, &quota{Rule: r, service: s, shadow: !match.Enforced(r, c.zone), counts: kept[r.Name]})
		for _, a := range match.Needs(r) {
			s.Needs[a.Name()] = s.Needs[a.Name()] || slices.Contains(r.Quota.Per, a) && !named(a)
		}
		for _, key := range r.Quota.Descriptor {
			if key != string(schema.AttributeCaller) {
				s.Needs[key] = true
			}
		}
	}
	if match.NamesCallers(rules) {
		s.Needs[string(schema.AttributeCaller)] = false
	}
	services := maps.Clone(*c.services.Load())
	services[name] = s
	if len(s.quotas) == 0 {
		delete(services, name)
	}
	c.services.Store(&services)
}

// SetFleet takes the number of clients from a broadcast. It sizes the leases.
func (c *Client) SetFleet(name string, control *wire.Control) {
	if s := c.Service(name); s != nil && control != nil {
		s.control.Store(control)
	}
}

// Service returns nil for one that has no quotas.
func (c *Client) Service(name string) *Service {
	if len(name) > schema.MaxServiceLen {
		name = schema.Bucket{Service: name}.Clean().Service
	}
	return (*c.services.Load())[name]
}

// AppendClaims adds a claim for each quota that one part of a request meets. Parts
// that draw on one counter share a claim, of the largest cost, unless its quota is for
// descriptors.
func (s *Service) AppendClaims(claims []Claim, r *match.Request, part Claim, now time.Time) []Claim {
	for i := range s.index.Met(r) {
		c := part
		c.quota = s.quotas[i]
		if c.quota.Where.Contains(s.client.zone) && !c.quota.Expired(now) {
			claims = s.appendClaim(claims, r, c, now)
		}
	}
	return claims
}

func (s *Service) appendClaim(claims []Claim, r *match.Request, c Claim, now time.Time) []Claim {
	if c.quota.Quota.Counts == schema.CountsRequests {
		c.Cost, c.Late = min(c.Cost, 1), false
	}
	c.counter = match.CounterOf(s.name, c.quota.Rule, s.client.zone, r, now)
	c.end = c.counter.End()
	if c.ofDescriptor() {
		if c.Cost == 0 {
			c.quota.counts.looked.Store(true)
		}
		c.Late, c.mayBeLate = false, c.Late
		return append(claims, c)
	}
	if at := slices.IndexFunc(claims, func(other Claim) bool { return other.counter == c.counter }); at < 0 {
		claims = append(claims, c)
	} else if c.Cost > claims[at].Cost {
		claims[at] = c
	}
	return claims
}

// RefuseKnown reports whether the request can be refused from memory, and if so
// judges its claims. It charges nothing.
func (s *Service) RefuseKnown(claims []Claim) bool {
	refused := !slices.ContainsFunc(claims, func(c Claim) bool { return c.mayBeLate }) && s.client.leases.refuseKnown(claims)
	if refused {
		count(claims, true)
	}
	return refused
}

// Take judges the claims of one request. If an enforced quota refuses one, none
// is charged.
func (s *Service) Take(ctx context.Context, claims []Claim) (refused bool) {
	s.client.leases.take(ctx, claims)
	refused = slices.ContainsFunc(claims, func(c Claim) bool { return c.Refused && !c.Shadow() }) && !s.overdraw(claims)
	count(claims, refused)
	return refused
}

// Charge adds the claims' costs, whatever is left, and waits for nothing.
func (s *Service) Charge(claims []Claim) {
	s.client.leases.charge(slices.DeleteFunc(claims, func(c Claim) bool { return c.quota.Quota.Counts == schema.CountsRequests }))
}

func count(claims []Claim, refused bool) {
	for i := range claims {
		switch c := &claims[i]; {
		case c.Refused && !c.Shadow():
			c.quota.counts.dropped.Add(1)
		case refused:
		case c.Refused:
			c.quota.counts.shadowDropped.Add(1)
		default:
			c.quota.counts.admitted.Add(1)
		}
	}
}

// Rule returns the quota that the claim is under.
func (c *Claim) Rule() *schema.Rule { return c.quota.Rule }

// Shadow reports whether that quota only reports here.
func (c *Claim) Shadow() bool { return c.quota.shadow }

// Window returns the bounds of the window that the claim is in.
func (c *Claim) Window() (start, end time.Time) { return time.Unix(c.counter.Start, 0), c.end }
