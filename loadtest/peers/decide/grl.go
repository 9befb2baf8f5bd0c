package main

import (
	"log/slog"
	"os"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
)

const zone = "us/a"

// grl starts a Limiter that reports to a real NATS server. Its rule gives each
// caller a limit of one a second, so like the peers it refuses nearly everything.
func grl(requests []request) (_ pass, stop func(), err error) {
	dir, err := os.MkdirTemp("", "grl-decide")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir) // nothing is stored
	server, err := embedded.Start(embedded.Config{DataDir: dir})
	if err != nil {
		return nil, nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	nc, err := bus.Connect(server.URL(), "ratios", quiet)
	if err != nil {
		return nil, nil, err
	}
	var services []string
	for _, r := range requests {
		if !slices.Contains(services, r.Service) {
			services = append(services, r.Service)
		}
	}
	if err := answerWithRules(nc); err != nil {
		return nil, nil, err
	}
	limiter, err := enforcement.New(enforcement.Config{NATS: server.URL(), Zone: zone, Services: services, Logger: quiet})
	if err != nil {
		return nil, nil, err
	}
	decide := func(requests []request) (dropped int) {
		for i := range requests {
			r := &requests[i]
			if !limiter.Decide(enforcement.Request{Service: r.Service, Caller: r.Caller, Procedure: r.Procedure}).Allowed {
				dropped++
			}
		}
		return dropped
	}
	return decide, func() { limiter.Close(); nc.Close(); server.Close() }, nil
}

// answerWithRules stands in for the control plane.
func answerWithRules(nc *nats.Conn) error {
	control := &wire.Control{Rules: wire.SplitRules([]schema.Rule{{Name: "bench", Per: schema.PerCaller, Limit: 1}})[0], Clients: 1}
	answer := func(r *wire.Report) {
		for _, s := range r.Services {
			if s.WantsRatios {
				_ = bus.Broadcasts.Publish(nc, &wire.Broadcast{Control: control, Ratios: schema.Ratios{ // The next report asks again.
					Version: schema.RatiosVersion, Service: s.Service, Zone: zone,
					TTLMillis: wire.MaxTTL.Milliseconds(), EarlyGapMillis: 25, Ratios: []schema.Ratio{},
				}})
			}
		}
	}
	if _, err := nc.Subscribe(bus.CountsSubject(zone, bus.AllShards), bus.Counts.Handler(answer, func(string, error) {})); err != nil {
		return err
	}
	return nc.Flush()
}
