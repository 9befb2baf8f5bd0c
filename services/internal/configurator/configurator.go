// Package configurator keeps generated rules right: it plans their limits from
// policies and history, and takes each from shadow to enforced.
//
// All that it knows of a rule is stored with the rule, so it has no memory to
// lose and no leader to elect. The files that take a context do the I/O; the
// decisions are pure functions of an entry, some traffic and a time.
package configurator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// The defaults of Config.
const (
	defaultInterval      = time.Hour
	defaultCheckInterval = time.Minute
	defaultStaleAfter    = time.Hour
)

const (
	// shortestPause paces short soaks, and the first retry after a failure.
	shortestPause = time.Second
	// maxReplans bounds how often a write that lost a race is worked out again.
	maxReplans = 5
)

// Config holds a Configurator's settings. All are optional.
type Config struct {
	// Interval is the time between full plans.
	Interval time.Duration
	// CheckInterval is the longest time between checks of the rollout.
	CheckInterval time.Duration
	// StaleAfter is how old a service's newest history may be for a limit to fall.
	StaleAfter time.Duration
	Now        func() time.Time
	// Author is recorded with each change. The default is "rlc".
	Author string
	// Guest is for a process that also runs the loop, and so is always ready.
	Guest bool
}

// A Configurator is safe for concurrent use.
type Configurator struct {
	cfg      Config
	path     string // of the policies, absolute
	policies atomic.Pointer[policy.Set]
	history  usage.Reader
	store    *rulestore.Store
	log      *slog.Logger
	metrics  *metrics

	unready atomic.Pointer[error]
	health  atomic.Pointer[health]
	// files is for Run alone.
	files *yamlfile.Follower[*policy.Set]
}

// New loads the policies in a file or folder, and does no other I/O. log and reg may be nil.
func New(cfg Config, policies string, history usage.Reader, store *rulestore.Store, log *slog.Logger, reg prometheus.Registerer) (*Configurator, error) {
	if min(cfg.Interval, cfg.CheckInterval, cfg.StaleAfter) < 0 {
		return nil, errors.New("the configurator's intervals cannot be negative")
	}
	cfg.Interval = cmp.Or(cfg.Interval, defaultInterval)
	cfg.CheckInterval = min(cmp.Or(cfg.CheckInterval, defaultCheckInterval), cfg.Interval)
	cfg.StaleAfter = cmp.Or(cfg.StaleAfter, defaultStaleAfter)
	cfg.Author = cmp.Or(cfg.Author, "rlc")
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	// A policy that goes and returns costs its rules another soak, so a loss is
	// doubted for much longer than a save takes.
	files := &yamlfile.Follower[*policy.Set]{Path: policies, Load: policy.Load, Loses: policy.Loses, LossDoubt: cfg.CheckInterval}
	if err := files.Start(); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(policies)
	if err != nil {
		return nil, err
	}
	c := &Configurator{
		cfg: cfg, path: path, files: files, history: history, store: store,
		log: cmp.Or(log, slog.New(slog.DiscardHandler)), metrics: newMetrics(reg),
	}
	c.policies.Store(files.Value())
	c.health.Store(&health{planned: cfg.Now()})
	c.unready.Store(new(errors.New("no run has finished yet")))
	return c, nil
}

// Plan works out what should change, and writes nothing. It fails only if the
// rule store cannot be read: trouble with history is part of the plan.
func (c *Configurator) Plan(ctx context.Context) (*Plan, error) { return c.plan(ctx, new(cycle)) }

// Apply writes a plan, each service whole or not at all, and marks those that it
// wrote. Its error matches rulestore.ErrStale if a service has changed since.
func (c *Configurator) Apply(ctx context.Context, plan *Plan) error {
	err := c.apply(ctx, plan)
	return errors.Join(plan.refusals(), err)
}

// apply leaves refusals in the plan, so that its error is one that a retry may mend.
func (c *Configurator) apply(ctx context.Context, plan *Plan) error {
	var errs []error
	for i := range plan.Services {
		s := &plan.Services[i]
		if len(s.Changes) == 0 || s.Applied {
			continue
		}
		if s.base.Service != s.Service {
			return errors.New("only a plan that this process made can be applied")
		}
		switch err := c.store.Generate(ctx, s.base, s.entries, c.path); {
		case err == nil:
			s.Applied, s.refusal = true, nil
			c.record(s)
		case errors.Is(err, rulestore.ErrStale):
			errs = append(errs, err)
		case errors.Is(err, rulestore.ErrRefused):
			s.refusal = err
		default: // the store is down, and each try would wait
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(errs...)
}

func (c *Configurator) record(s *ServicePlan) {
	routine := 0
	for _, change := range s.Changes {
		level := slog.LevelDebug
		if change.undoesHarm() || change.Action == FailSoak {
			level = slog.LevelWarn
		} else {
			routine++
		}
		c.log.Log(context.Background(), level, "changed a rule", "service", s.Service, "rule", change.Rule, "action", change.Action, "reason", change.Reason)
		c.metrics.changed(&change)
	}
	if routine > 0 {
		c.log.Info("wrote generated rules", "service", s.Service, "changes", routine)
	}
}

// Sync plans and applies, and plans again if another writer got in between. It
// returns what it wrote, even with an error.
func (c *Configurator) Sync(ctx context.Context) (*Plan, error) {
	plan, err := c.sync(ctx, new(cycle))
	return plan, errors.Join(plan.refusals(), err)
}

func (c *Configurator) sync(ctx context.Context, cycle *cycle) (*Plan, error) {
	var last *Plan
	for try := 0; ; try++ {
		plan, err := c.plan(ctx, cycle)
		if err != nil {
			return last, err
		}
		err = c.apply(ctx, plan)
		plan.include(last)
		last = plan
		if !errors.Is(err, rulestore.ErrStale) || try == maxReplans {
			return plan, err
		}
	}
}
