package configurator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/streams/retry"
)

// Run plans at each Interval and when the policies change, and checks the
// rollout in between. It outlives any failure, and returns nil when ctx ends.
func (c *Configurator) Run(ctx context.Context) error {
	// A guest's history starts beside it, and a first try would find it absent.
	if c.cfg.Guest && !retry.Pause(ctx, shortestPause) {
		return nil
	}
	var due time.Time // of the next cycle
	var current *cycle
	backoff := shortestPause
	outage := &retry.Outage{Log: c.log, Began: "the configurator is held up; retrying", Ended: "the configurator is working again", EachCause: true}
	changed := c.takePolicies()
	for ctx.Err() == nil {
		if now := c.cfg.Now(); changed || !now.Before(due) {
			current, due = new(cycle), now.Add(c.cfg.Interval)
		}
		plan, err := c.sync(ctx, current)
		if ctx.Err() != nil {
			return nil
		}
		c.account(current, outage, plan, err)

		pause := c.cfg.CheckInterval
		if err != nil || plan.HistoryError != "" {
			pause, backoff = min(pause, backoff), min(2*backoff, pause)
		} else {
			backoff = shortestPause
		}
		if err == nil {
			pause = min(pause, max(plan.pace, shortestPause))
		}
		changed = c.followPolicies(ctx, pause) && c.takePolicies()
	}
	return nil
}

// followPolicies waits out a pause, or returns true as soon as the files have news.
func (c *Configurator) followPolicies(ctx context.Context, pause time.Duration) bool {
	for ; pause > 0 && retry.Pause(ctx, min(pause, yamlfile.PollEvery)); pause -= yamlfile.PollEvery {
		if c.files.Poll(time.Now()) {
			return true
		}
	}
	return false
}

// account puts one try in the cycle, the log, the metrics and the status. plan
// is nil if the rule store could not be read.
func (c *Configurator) account(current *cycle, outage *retry.Outage, plan *Plan, err error) {
	c.unready.Store(&err)
	was, full := c.health.Load(), !current.over
	is := &health{planned: was.planned, refused: c.files.Err() != nil}
	failure := err
	if plan != nil {
		failure = errors.Join(err, plan.refusals())
		dealt := current.tick(plan)
		c.logNotes(dealt)
		// One service's trouble has signs of its own, and does not make the rest stale.
		if full && err == nil && (current.over || len(dealt) > 0) {
			is.planned = plan.Time
			c.metrics.lastSuccess.Set(float64(plan.Time.Unix()))
		}
	}
	c.metrics.ran(full, plan, failure)
	is.heldUp = holdUp(plan, cmp.Or(failure, current.refusals))
	outage.Note(is.heldUp)
	c.health.Store(is)
}

// takePolicies puts what the files say in force, and reports whether that is a change.
func (c *Configurator) takePolicies() bool {
	if err := c.files.Err(); err != nil {
		c.metrics.policiesValid.Set(0)
		c.log.Error("refused the policy files; the last good policies stay in force", "error", err)
		return false
	}
	c.metrics.policiesValid.Set(1)
	return c.policies.Swap(c.files.Value()) != c.files.Value()
}

func (c *Configurator) logNotes(services []ServicePlan) {
	for _, s := range services {
		for _, note := range s.Notes {
			c.log.Info("planned with a caveat", "service", s.Service, "note", note)
		}
	}
}

// holdUp returns why a try could not do all of its work, or nil.
func holdUp(plan *Plan, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("cannot update the rules: %w", err)
	case plan.HistoryError != "":
		return errors.New("no limit will fall while history cannot be read: " + plan.HistoryError)
	}
	return nil
}

// Ready returns nil if the last run reached the rule store. History may be down:
// a metric says so.
func (c *Configurator) Ready() error {
	if c.cfg.Guest {
		return nil
	}
	return *c.unready.Load()
}
