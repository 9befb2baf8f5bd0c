// Package streams lets a tool follow GRL's ratio stream over NATS.
package streams

import (
	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
)

// A RatioFilter selects ratio messages. Its zero value selects all.
type RatioFilter struct {
	Zone    schema.Zone
	Service string
	// Malformed, if set, is told of each message that was skipped.
	Malformed func(subject string, err error)
}

// SubscribeRatios calls handle with each ratio message, one at a time. Every
// controller replica publishes, so expect one series for each Ratios.Source.
func SubscribeRatios(nc *nats.Conn, f RatioFilter, handle func(schema.Ratios)) (*nats.Subscription, error) {
	if f.Zone != "" {
		zone, err := schema.ParseZone(string(f.Zone))
		if err != nil {
			return nil, err
		}
		f.Zone = zone
	}
	if err := bus.CheckService(f.Service); err != nil {
		return nil, err
	}
	if f.Malformed == nil {
		f.Malformed = func(string, error) {}
	}
	return nc.Subscribe(bus.RatiosSubject(f.Zone, f.Service),
		bus.Ratios.Handler(func(m *schema.Ratios) { handle(*m) }, f.Malformed))
}
