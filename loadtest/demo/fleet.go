package demo

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/aggregator"
	"github.com/grl/grl/services/controller"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
	"github.com/grl/grl/streams/rulestore"
)

const service = "maps"

var (
	regions = []string{"us", "eu"}
	zones   = []schema.Zone{"us/a", "us/b", "eu/a", "eu/b"}
)

// A fleet is a NATS server, a controller for each region, and an aggregator and
// some limiters for each zone. Each has a connection of its own.
type fleet struct {
	limiters        []*enforcement.Limiter
	stopControllers context.CancelFunc

	url     string
	log     *slog.Logger
	abort   context.CancelCauseFunc
	closers []func()
}

// startFleet calls abort if a role fails later on.
func startFleet(ctx context.Context, abort context.CancelCauseFunc, script Script, log *slog.Logger) (*fleet, error) {
	f := &fleet{log: log, abort: abort}
	if err := f.start(ctx, script); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *fleet) start(ctx context.Context, script Script) error {
	if err := f.startServer(); err != nil {
		return err
	}
	if err := f.writeRule(ctx, script.Limit); err != nil {
		return fmt.Errorf("writing the rule: %w", err)
	}

	controllers, stop := context.WithCancel(ctx)
	f.stopControllers = stop
	f.closers = append(f.closers, stop)
	for _, region := range regions {
		if err := f.startController(controllers, region); err != nil {
			return err
		}
	}
	for _, zone := range zones {
		if err := f.startAggregator(ctx, zone); err != nil {
			return err
		}
		for range script.LimitersPerZone {
			if err := f.startLimiter(zone); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fleet) startServer() error {
	dir, err := os.MkdirTemp("", "grl-demo-")
	if err != nil {
		return err
	}
	f.closers = append(f.closers, func() { _ = os.RemoveAll(dir) })
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", DataDir: dir, Logger: f.log})
	if err != nil {
		return err
	}
	f.closers = append(f.closers, server.Close)
	f.url = server.URL()
	return nil
}

func (f *fleet) writeRule(ctx context.Context, limit float64) error {
	_, store, err := f.openStore("rules")
	if err != nil {
		return err
	}
	set := schema.RuleSet{Service: service, Rules: []schema.Rule{{Name: "capacity", Limit: limit}}}
	_, err = store.Replace(ctx, set, rulestore.Change{Source: rulestore.SourceFile, Author: "grl demo"})
	return err
}

func (f *fleet) startController(ctx context.Context, region string) error {
	nc, store, err := f.openStore("controller " + region)
	if err != nil {
		return err
	}
	role, err := controller.New(controller.Config{Region: region}, nc, store, f.log, prometheus.NewRegistry())
	if err != nil {
		return err
	}
	f.run(ctx, role.Run)
	return nil
}

func (f *fleet) startAggregator(ctx context.Context, zone schema.Zone) error {
	nc, err := f.connect("aggregator " + string(zone))
	if err != nil {
		return err
	}
	role, err := aggregator.New(aggregator.Config{Zone: zone}, nc, f.log, prometheus.NewRegistry())
	if err != nil {
		return err
	}
	f.run(ctx, role.Run)
	return nil
}

func (f *fleet) startLimiter(zone schema.Zone) error {
	limiter, err := enforcement.New(enforcement.Config{NATS: f.url, Zone: string(zone), Services: []string{service}, Logger: f.log})
	if err != nil {
		return err
	}
	f.closers = append(f.closers, func() { _ = limiter.Close() })
	f.limiters = append(f.limiters, limiter)
	return nil
}

func (f *fleet) connect(name string) (*nats.Conn, error) {
	nc, err := bus.Connect(f.url, "grl demo "+name, f.log)
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, nc.Close)
	return nc, nil
}

func (f *fleet) openStore(name string) (*nats.Conn, *rulestore.Store, error) {
	nc, err := f.connect(name)
	if err != nil {
		return nil, nil, err
	}
	store, err := rulestore.New(nc, rulestore.Config{Logger: f.log})
	return nc, store, err
}

func (f *fleet) run(ctx context.Context, role func(context.Context) error) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := role(ctx); err != nil {
			f.abort(err)
		}
	})
	f.closers = append(f.closers, func() {
		stop()
		running.Wait()
	})
}

// failingOpen counts the limiters that have no live ratios.
func (f *fleet) failingOpen() int {
	n := 0
	for _, l := range f.limiters {
		if l.FailingOpen() {
			n++
		}
	}
	return n
}

func (f *fleet) close() {
	for _, closer := range slices.Backward(f.closers) {
		closer()
	}
}
