// Package live shows what the loop is doing now, by listening to its totals
// and ratios. It sends nothing, so it cannot disturb what it shows. It is not
// offered to other programs.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

// Settle is how long a new View must listen to have heard every service's
// totals, and the ratios of every service with drops. Other ratios come only
// every 10 s.
const Settle = pace.Silence

// A Service is one service's traffic now.
type Service struct {
	Name  string
	Zones []Zone // by name
}

// A Zone is one service in one zone.
type Zone struct {
	Name schema.Zone
	// Clients, Shards and Buckets come from current totals. They are empty
	// once the zone's aggregators have fallen silent.
	Clients int
	Shards  uint64   // a bit for each shard that was summed
	Buckets []Bucket // by caller and procedure
	// Traffic is the sum of the buckets that are not extra.
	Traffic
	// TotalsAge and RatiosAge are the times since each was heard, or Never.
	TotalsAge, RatiosAge time.Duration
	// Unanswered is how long a request for ratios has waited. Clients ask while
	// they fail open, and a controller answers within a second.
	Unanswered time.Duration
	// Ratios is the latest message, which may have expired, or nil. It is
	// shared, so do not change it.
	Ratios *schema.Ratios
}

// Never is the age of a message that has not been heard.
const Never time.Duration = -1

// InForce reports whether the zone has ratios that clients still apply.
func (z Zone) InForce() bool {
	return z.Ratios != nil && z.RatiosAge.Milliseconds() < z.Ratios.TTLMillis
}

// A Bucket is one caller's requests to one procedure.
type Bucket struct {
	wire.Key
	Traffic
	// Ratio is the entry in force for the bucket, or the zero Ratio.
	Ratio schema.Ratio
	// Rules made its drops, as far as clients counted that.
	Rules []RuleDrops
}

// Traffic is in requests a second. Rate is what is offered; the other two are
// the parts of it that clients say they dropped, and would have dropped.
type Traffic struct{ Rate, Dropped, ShadowDropped float64 }

// Plus returns the sum.
func (t Traffic) Plus(u Traffic) Traffic {
	return Traffic{t.Rate + u.Rate, t.Dropped + u.Dropped, t.ShadowDropped + u.ShadowDropped}
}

// A View is safe for concurrent use.
type View struct {
	clock pace.Clock
	subs  []*nats.Subscription

	mu    sync.Mutex
	state state
}

// Watch listens to one service, or to all if service is empty. It succeeds
// with NATS down.
func Watch(nc *nats.Conn, service string) (*View, error) {
	if err := bus.CheckService(service); err != nil {
		return nil, err
	}
	v := &View{clock: pace.NewClock()}
	skip := func(string, error) {} // The roles count and log malformed messages.
	for subject, handler := range map[string]nats.MsgHandler{
		bus.TotalsSubject("", service): bus.Totals.Handler(func(t *wire.Totals) {
			v.with(func(now time.Duration) { v.state.hearTotals(now, t) })
		}, skip),
		bus.RatiosSubject("", service): bus.Ratios.Handler(func(m *schema.Ratios) {
			v.with(func(now time.Duration) { v.state.hearRatios(now, m) })
		}, skip),
	} {
		sub, err := nc.Subscribe(subject, handler)
		if err != nil {
			v.Close()
			return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
		}
		v.subs = append(v.subs, sub)
	}
	return v, nil
}

// Listen returns the traffic of each of these services. It takes Settle.
func Listen(ctx context.Context, nc *nats.Conn, services ...string) ([]Service, error) {
	views := make([]*View, len(services))
	for i, service := range services {
		view, err := Watch(nc, service)
		if err != nil {
			return nil, err
		}
		defer view.Close()
		views[i] = view
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(Settle):
	}
	traffic := make([]Service, len(services))
	for i, view := range views {
		// Without permission to hear totals, every service would look idle.
		if err := cmp.Or(view.Missed(), nc.LastError()); err != nil {
			return nil, fmt.Errorf("listen to current traffic: %w", err)
		}
		traffic[i] = view.Service(services[i])
	}
	return traffic, nil
}

// Close stops listening.
func (v *View) Close() {
	for _, sub := range v.subs {
		_ = sub.Unsubscribe() // fails only if it has ended already
	}
}

// Missed returns an error if messages came faster than the View could take them.
func (v *View) Missed() error {
	for _, sub := range v.subs {
		if n, _ := sub.Dropped(); n > 0 {
			return errors.New("totals and ratios came faster than they could be read")
		}
	}
	return nil
}

// Services returns, in order, the services that were heard in the last minute.
func (v *View) Services() (names []string) {
	v.with(func(time.Duration) { names = slices.Collect(maps.Keys(v.state.services)) })
	slices.Sort(names)
	return names
}

// Service returns a snapshot. A service that has not been heard has no zones.
func (v *View) Service(name string) (s Service) {
	v.with(func(now time.Duration) { s = v.state.service(now, name) })
	return s
}

func (v *View) with(do func(now time.Duration)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.clock.Now().Mono
	v.state.sweep(now)
	do(now)
}
