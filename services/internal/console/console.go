// Package console serves the pages on which people watch the loop and step in.
// It only listens to the loop, and changes rules as the command line does, so
// nothing depends on it.
package console

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// Listing every service's rules is costly, so it is seldom done while nobody looks.
const (
	rulesEvery     = 5 * time.Second
	idleRulesEvery = time.Minute
	activeFor      = time.Minute // how long a request counts as someone looking
)

// Config sets a console up.
type Config struct {
	Access Access
	// Approve takes a generated rule one step on.
	Approve func(ctx context.Context, service, rule, author string) error
	// Trouble, if not nil, says what to know before approving a generated rule.
	Trouble func(rulestore.Entry) string
	// Fleet tunes the surveys.
	Fleet status.Config
	// Registerer, if not nil, receives the console's metrics.
	Registerer prometheus.Registerer
}

// A Console is a role, and its pages.
type Console struct {
	cfg     Config
	nc      *nats.Conn
	log     *slog.Logger
	store   *rulestore.Store
	history usage.Reader
	view    *live.View
	survey  lastSurvey
	metrics metrics

	mu sync.Mutex
	// docs and services are replaced whole, so a reader may keep them.
	docs     map[string]rulestore.Document
	services []service // by pressure
	recent   recent
	// docsErr is why docs is old or incomplete, and listed when it was last tried.
	docsErr        error
	listed, looked time.Time
}

// New returns a console that is listening to the loop. It succeeds with NATS down.
func New(cfg Config, nc *nats.Conn, store *rulestore.Store, log *slog.Logger) (*Console, error) {
	view, err := live.Watch(nc, "")
	if err != nil {
		return nil, err
	}
	cfg.Fleet.View = view
	return &Console{
		cfg: cfg, nc: nc, log: log, store: store, history: historyapi.New(nc), view: view,
		metrics: newMetrics(cfg.Registerer), recent: recent{},
	}, nil
}

// Run samples the traffic each second, until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	defer c.view.Close()
	var jobs sync.WaitGroup
	// Apart, so that a slow store leaves no gap in the charts.
	jobs.Go(func() { eachSecond(ctx, func(now time.Time) { c.listRules(ctx, now) }) })
	jobs.Go(func() { eachSecond(ctx, c.sample) })
	jobs.Go(func() { c.watchFleet(ctx) })
	jobs.Wait()
	return nil
}

// Ready is always nil: an outage is when the console must stay in reach, to show it.
func (c *Console) Ready() error { return nil }

func eachSecond(ctx context.Context, do func(now time.Time)) {
	for ticks := time.Tick(pace.Interval); ctx.Err() == nil; {
		do(time.Now())
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

func (c *Console) listRules(ctx context.Context, now time.Time) {
	c.mu.Lock()
	every := idleRulesEvery
	// A store that was empty is cheap to list, and is about to be filled.
	if now.Sub(c.looked) < activeFor || c.docsErr != nil || len(c.docs) == 0 {
		every = rulesEvery
	}
	due := now.Sub(c.listed) >= every && c.nc.IsConnected()
	if due {
		c.listed = now
	}
	c.mu.Unlock()
	if !due {
		return
	}

	list, err := c.store.List(ctx)
	docs := make(map[string]rulestore.Document, len(list))
	for _, doc := range list {
		docs[doc.Service] = doc
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.docsErr = err
	if err == nil || errors.Is(err, rulestore.ErrUnreadable) {
		c.docs = docs
	}
}

// rulesChanged has the rules listed again within a second.
func (c *Console) rulesChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = time.Time{}
}

// document returns a service's rules from the store, or as they were last listed.
func (c *Console) document(ctx context.Context, name string) rulestore.Document {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	doc, err := c.store.Get(ctx, name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		return c.docs[name]
	}
	if doc.Revision != c.docs[name].Revision {
		c.listed = time.Time{}
	}
	return doc
}

func (c *Console) sample(now time.Time) {
	c.mu.Lock()
	docs := c.docs
	c.mu.Unlock()

	names := c.view.Services()
	for name, doc := range docs {
		if len(doc.Current(now).Rules) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	services := make([]service, len(names))
	for i, name := range names {
		services[i] = c.describeForApproval(c.view.Service(name), docs[name], now)
	}
	slices.SortStableFunc(services, byPressure)
	c.metrics.services.Set(float64(len(services)))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.services = services
	c.recent.record(services, now)
}

// A frame is what every live answer begins with.
type frame struct {
	Now time.Time `json:"now"`
	// Warnings say why the rest may not be current.
	Warnings []string `json:"warnings,omitempty"`
}

// look returns the latest sample, and notes that someone is looking.
func (c *Console) look() (frame, []service) {
	f := frame{Now: time.Now()}
	connected := c.nc.IsConnected()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.looked = f.Now
	if !connected {
		f.Warnings = append(f.Warnings, "The console cannot reach NATS. Traffic and rules are as it last heard them.")
	} else if c.docsErr != nil {
		f.Warnings = append(f.Warnings, "Rules may be out of date: "+c.docsErr.Error()+".")
	}
	return f, c.services
}
