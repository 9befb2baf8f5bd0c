// Package enforcement decides, in the caller's own process, whether a request
// is within its service's global rate limits.
//
// A Limiter counts requests, reports the counts over NATS, and drops the share
// that the controllers tell it to. Deciding does no I/O, and without live
// ratios it admits everything, so the control plane can never fail a request.
package enforcement

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

// Config describes a Limiter. Only Zone is required.
type Config struct {
	// NATS is a server URL, or several with commas. The default is
	// nats://127.0.0.1:4222.
	NATS string
	// Zone is where this process runs, such as us/a.
	Zone string
	// Services have their ratios fetched ahead of their first request. Any other
	// service is followed from the moment that it is seen.
	Services []string
	// Name is what NATS monitoring calls the connection.
	Name string
	// NATSOptions add credentials, TLS and the like.
	NATSOptions []nats.Option
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// A Request is what a Limiter decides on. An empty name counts as "unknown".
type Request struct {
	Service, Caller, Procedure string
	// Cost is how many requests this one counts as. Zero means 1.
	Cost uint32
}

// countOf is no method of Request, since even an inlined call would copy all of one.
func countOf(cost uint32) uint64 { return uint64(max(cost, 1)) }

// A Decision is the answer to a Request.
type Decision struct {
	Allowed bool
	// Shadow is set on an allowed request that a shadow rule would have dropped.
	Shadow bool
	// Rule names the rule that dropped the request, or would have.
	Rule string
}

// A Limiter decides requests. Make one for a process and share it: it is safe
// for concurrent use.
type Limiter struct {
	meter   *core.Meter
	clock   pace.Clock
	link    *link
	metrics *metrics
	log     *slog.Logger

	stop  context.CancelFunc
	ended chan struct{}
	close func() error
}

// New starts a Limiter. It succeeds with NATS down, after waiting up to 2 s for
// each server that is silent.
func New(cfg Config) (*Limiter, error) {
	zone, err := schema.ParseZone(cfg.Zone)
	if err != nil {
		return nil, fmt.Errorf("enforcement: %w", err)
	}
	l := &Limiter{clock: pace.NewClock(), log: cmp.Or(cfg.Logger, slog.Default()), ended: make(chan struct{})}
	l.metrics = newMetrics()
	l.meter = core.New(core.Config{ID: rand.Text()[:16], Zone: zone, Services: cfg.Services, Counted: l.metrics.count}, l.clock.Now())
	l.metrics.meter = l.meter
	l.link, err = newLink(cfg, zone, l.log, l.metrics, func(m *schema.Ratios) { l.meter.Apply(l.clock.Now(), m) })
	if err != nil {
		return nil, fmt.Errorf("enforcement: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop, l.close = stop, sync.OnceValue(l.shutDown)
	go l.run(ctx)
	return l, nil
}

// Decide counts a request and says whether to serve it. For a bucket that it
// has seen, it takes no lock, allocates nothing and reads no clock.
func (l *Limiter) Decide(r Request) Decision {
	return decision(l.meter.Decide(r.Service, r.Caller, r.Procedure, countOf(r.Cost), mathrand.Uint32()))
}

func decision(outcome core.Outcome, rule string) Decision {
	return Decision{Allowed: outcome != core.Dropped, Shadow: outcome == core.ShadowDropped, Rule: rule}
}

// FailingOpen reports whether the Limiter is admitting everything for some
// service because it has no live ratios.
func (l *Limiter) FailingOpen() bool { return l.meter.FailingOpen() }

// Collector returns the Limiter's Prometheus metrics, for you to register.
func (l *Limiter) Collector() prometheus.Collector { return l.metrics }

// Close sends the last counts and disconnects, within a few seconds whatever
// the state of NATS. From then on Decide admits everything.
func (l *Limiter) Close() error { return l.close() }

func (l *Limiter) shutDown() error {
	l.stop()
	<-l.ended
	l.link.close(func() core.Effects { return core.Effects{Reports: l.meter.Close(l.clock.Now())} })
	return nil
}

// run never touches the connection, so ratios expire on time when NATS stalls.
func (l *Limiter) run(ctx context.Context) {
	defer close(l.ended)
	ticker := time.NewTicker(pace.Look)
	defer ticker.Stop()
	announced := false
	for look := 1; ; look++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := l.clock.Now()
		l.link.send(l.meter.Tick(now))

		// A start is not worth a warning until the first ratios are overdue.
		const looksPerCheck = 8
		if look%looksPerCheck != 0 || now.Mono < pace.Hold {
			continue
		}
		switch open := l.meter.FailingOpen(); {
		case open && !announced:
			l.log.Warn("failing open: no live ratios, so every request is admitted")
			announced = true
		case !open && announced:
			l.log.Info("no longer failing open: ratios are live")
			announced = false
		}
	}
}
