package main

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
)

const zone = "us/a"

// grl starts a Limiter that reports to a real NATS server, and has an exact ratio for each request.
func grl(requests []request) (_ pass, stop func(), err error) {
	ratios := map[string][]schema.Ratio{}
	for _, r := range requests {
		ratios[r.Service] = append(ratios[r.Service], schema.Ratio{Caller: r.Caller, Procedure: r.Procedure, Drop: drop, Rule: "bench"})
	}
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
	defer nc.Close()
	limiter, err := enforcement.New(enforcement.Config{NATS: server.URL(), Zone: zone, Services: slices.Collect(maps.Keys(ratios)), Logger: quiet})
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
	for range 100 {
		for service, entries := range ratios {
			m := schema.Ratios{Version: schema.RatiosVersion, Service: service, Zone: zone, TTLMillis: wire.MaxTTL.Milliseconds(), EarlyGapMillis: 25, Ratios: entries}
			if err := bus.Ratios.Publish(nc, &m); err != nil {
				return nil, nil, err
			}
		}
		time.Sleep(300 * time.Millisecond)
		if !slices.ContainsFunc(requests, func(r request) bool {
			return limiter.DropRatio(enforcement.Request{Service: r.Service, Caller: r.Caller, Procedure: r.Procedure}) == 0
		}) {
			return decide, func() { limiter.Close(); server.Close() }, nil
		}
	}
	return nil, nil, errors.New("the limiter did not take its ratios")
}
