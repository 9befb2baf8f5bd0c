package configurator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/grl/grl/services/configurator/policy"
	"github.com/grl/grl/streams/retry"
	"github.com/grl/grl/streams/rulestore"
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
	var trouble string
	planned := c.cfg.Now()
	backoff := shortestPause
	for {
		now := c.cfg.Now()
		if c.reload() || !now.Before(due) {
			current, due = new(cycle), now.Add(c.cfg.Interval)
		}
		plan, err := c.sync(ctx, current)
		if ctx.Err() != nil {
			return nil
		}
		c.metrics.ran(current != nil, plan, err)

		// A service that refuses its rules would refuse them again a second later.
		blocked := err
		if errors.Is(err, rulestore.ErrRefused) {
			blocked = nil
		}
		c.unready.Store(&blocked)
		pause := c.cfg.CheckInterval
		if blocked != nil || plan.HistoryError != "" {
			pause, backoff = min(pause, backoff), min(2*backoff, pause)
			current.tick(plan)
		} else {
			pause, backoff = min(pause, max(plan.pace, shortestPause)), shortestPause
			if current != nil {
				planned, current = now, nil
				c.logNotes(plan)
			}
		}
		trouble = c.logTrouble(trouble, plan, err)
		c.health.Store(&health{planned: planned, heldUp: trouble, refused: c.refused != ""})

		if !retry.Pause(ctx, pause) {
			return nil
		}
	}
}

// reload reports whether the policies have changed.
func (c *Configurator) reload() bool {
	set, err := policy.Load(c.path)
	if err != nil {
		c.metrics.policiesValid.Set(0)
		if err.Error() != c.refused {
			c.refused = err.Error()
			c.log.Error("refused the policy files; the last good policies stay in force", "error", err)
		}
		return false
	}
	c.refused = ""
	c.metrics.policiesValid.Set(1)
	return !reflect.DeepEqual(set, c.policies.Swap(set))
}

func (c *Configurator) logNotes(plan *Plan) {
	for _, s := range plan.Services {
		for _, note := range s.Notes {
			c.log.Info("planned with a caveat", "service", s.Service, "note", note)
		}
	}
}

// logTrouble logs a failure once, not at each retry, and returns it.
func (c *Configurator) logTrouble(was string, plan *Plan, err error) (is string) {
	if err != nil {
		is = fmt.Sprintf("cannot update the rules: %v", err)
	} else if plan.HistoryError != "" {
		is = "no limit will fall while history cannot be read: " + plan.HistoryError
	}
	if is != was && is != "" {
		c.log.Warn("the configurator is held up; retrying", "error", is)
	} else if is != was {
		c.log.Info("the configurator is working again")
	}
	return is
}

// Ready returns nil if the last run reached the rule store. History may be down:
// a metric says so.
func (c *Configurator) Ready() error {
	if c.cfg.Guest {
		return nil
	}
	return *c.unready.Load()
}
