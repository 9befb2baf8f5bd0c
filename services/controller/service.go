package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/counting"
	"github.com/grl/grl/services/internal/loop"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/counters"
)

// Config says which zones a controller serves.
type Config struct {
	// Region is empty for every region.
	Region string
	// Counters says how quotas are stored.
	Counters counters.Config
}

// Rules is where a controller gets its rules.
type Rules interface {
	// Follow calls onChange with all rules, once they are known and after each
	// change, until ctx ends.
	Follow(ctx context.Context, onChange func([]schema.RuleSet)) error
}

// A Service is a controller on NATS.
type Service struct {
	region schema.Place
	nc     *nats.Conn
	rules  Rules
	log    *slog.Logger
	core   *Core
	loop   *loop.Loop[*wire.Broadcast]
	quotas *counting.Service

	roster   status.Roster
	refused  status.Event
	hasRules atomic.Bool
	remote   map[string]*nats.Subscription // by service
}

// New returns a controller that has not started.
func New(cfg Config, nc *nats.Conn, rules Rules, log *slog.Logger, reg prometheus.Registerer) (*Service, error) {
	s := &Service{nc: nc, rules: rules, log: log, remote: map[string]*nats.Subscription{}}
	if cfg.Region != "" {
		var err error
		if s.region, err = schema.ParsePlace(cfg.Region); err != nil || strings.Contains(cfg.Region, "/") {
			return nil, fmt.Errorf("region %q: want a name such as us, of letters, digits, - or _", cfg.Region)
		}
	}
	quotas, err := counting.New(counting.Config{Region: string(s.region), Config: cfg.Counters}, nc, log, reg)
	if err != nil {
		return nil, err
	}
	s.quotas, s.core = quotas, NewCore(rand.Text()[:16], string(s.region), pace.Instant{})
	s.loop = loop.New("controller", s.core, func(m *wire.Broadcast) error { return bus.Broadcasts.Publish(nc, m) }, nc, log, reg)
	s.loop.Counter("totals_total", "Totals received.", func() int { return s.core.Stats().Totals })
	s.loop.Counter("stale_totals_total", "Totals that were out of order, or too late to use.", func() int { return s.core.Stats().Stale })
	s.loop.Counter("refused_total", "Totals refused because a table was full.", func() int { return s.core.Stats().Refused })
	s.loop.Counter("passes_total", "Runs of one service's rules.", func() int { return s.core.Stats().Evaluations })
	s.loop.Gauge("services", "Services with fresh totals.", func() int { return s.core.Stats().Services })
	s.loop.Gauge("regions", "Regions with fresh totals.", s.core.regions)
	s.loop.Gauge("rules", "Rules loaded.", func() int { return s.core.Stats().Rules })
	s.loop.Gauge("lost_replicas", "Roles that fell silent without being told to stop, and have not been replaced.", func() int { return len(s.roster.Lost()) })
	if reg != nil {
		reg.MustRegister(usageCollector{s})
	}
	return s, nil
}

// Run works until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	forgetSubject, forget := status.OnForgetLost("controller", func() {
		s.roster.Forget()
		s.loop.Do(func(pace.Instant) { clear(s.core.others) })
	})
	for subject, handler := range map[string]nats.MsgHandler{
		bus.TotalsSubject(s.region, ""): s.handler(), status.BeatSubject: s.roster.Hear, forgetSubject: forget,
	} {
		sub, err := s.nc.Subscribe(subject, handler)
		if err != nil {
			return fmt.Errorf("subscribe to %s: %w", subject, err)
		}
		defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	}
	defer s.followRemote(nil)

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.rules.Follow(running, s.setRules) })
	group.Go(func() error { return s.quotas.Run(running) })
	s.loop.Run(running)
	err := group.Wait()
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *Service) handler() nats.MsgHandler {
	return bus.Totals.Handler(func(t *wire.Totals) {
		s.loop.Do(func(now pace.Instant) {
			s.core.Receive(now, t)
			s.refused.Track(s.core.stats.Refused)
		})
	}, s.loop.Malformed)
}

func (s *Service) setRules(sets []schema.RuleSet) {
	s.quotas.SetRules(sets)
	var global []string
	first := !s.hasRules.Swap(true)
	s.loop.Do(func(now pace.Instant) {
		s.core.SetRules(now, sets)
		if s.region == "" {
			return
		}
		// Other regions are heard only from now, so the warm-up starts over.
		if global = s.core.globalServices(); first && len(global) > 0 {
			s.core.Restart(now)
		}
	})
	s.followRemote(global)
}

// followRemote subscribes to other regions' totals for just these services, so
// that nothing else crosses between regions.
func (s *Service) followRemote(services []string) {
	handle := s.handler()
	home := strings.TrimSuffix(bus.TotalsSubject(s.region, ""), "*.*")
	stale := s.remote
	s.remote = make(map[string]*nats.Subscription, len(services))
	for _, name := range services {
		if sub := stale[name]; sub != nil {
			s.remote[name] = sub
			delete(stale, name)
			continue
		}
		sub, err := s.nc.Subscribe(bus.TotalsSubject("", name), func(msg *nats.Msg) {
			if !strings.HasPrefix(msg.Subject, home) {
				handle(msg)
			}
		})
		if err != nil {
			s.log.Warn("cannot follow other regions", "service", name, "error", err)
			continue
		}
		s.remote[name] = sub
	}
	for _, sub := range stale {
		_ = sub.Unsubscribe()
	}
}

// Describe adds the controller's region, and whom it misses, to its NATS stats.
func (s *Service) Describe(r *status.Report) {
	r.Place, r.LostReplicas = s.region, s.roster.Lost()
	s.loop.Do(func(now pace.Instant) { r.LostRegions = s.core.lostRegions(now.Mono) })
	r.Trouble(s.loop.Trouble(), s.refused.Trouble("its table of services or zones is full, so some traffic is not counted"))
}

// Ready returns nil once the controller has its rules and is connected and warm.
func (s *Service) Ready() error {
	if !s.hasRules.Load() {
		return errors.Join(errors.New("the rules have not been loaded"), s.loop.Ready())
	}
	return s.loop.Ready()
}
