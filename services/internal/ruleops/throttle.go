package ruleops

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/streams/rulestore"
)

// A Target is the traffic that a throttle is for, as a person typed it. A blank
// caller or procedure means all.
type Target struct{ Service, Caller, Procedure string }

func (t Target) throttle() rulestore.Throttle {
	pattern := func(name string) string { return cmp.Or(strings.TrimSpace(name), "*") }
	return rulestore.Throttle{Service: t.Service, Caller: pattern(t.Caller), Procedure: pattern(t.Procedure)}
}

// ParseThrottle reads a limit such as 600/min, and a length such as 10m.
func ParseThrottle(target Target, limit, length string) (t rulestore.Throttle, err error) {
	t = target.throttle()
	if t.Limit, err = units.ParseLimit(limit); err != nil {
		return t, fmt.Errorf("the throttle's limit: %w", err)
	}
	if t.For, err = units.ParseDuration(length); err != nil {
		return t, fmt.Errorf("the throttle's length: %w", err)
	}
	return t, nil
}

// Throttle sets t, in place of any throttle on the same caller and procedure.
// Its end is part of the rule, so it needs nobody to stay and lift it.
func (e Editor) Throttle(ctx context.Context, t rulestore.Throttle) (Change, error) {
	rule, err := t.Rule(time.Now())
	if err != nil {
		return Change{}, err
	}
	return e.update(ctx, t.Service, rulestore.SourceThrottle, func(doc rulestore.Document) ([]schema.Rule, error) { return doc.Throttling(rule), nil })
}

// Lift ends the throttle with this name.
func (e Editor) Lift(ctx context.Context, service, name string) (Change, error) {
	return e.update(ctx, service, rulestore.SourceThrottle, func(doc rulestore.Document) ([]schema.Rule, error) { return doc.Lifting(name) })
}

// LiftTarget ends the throttle on exactly this caller and procedure.
func (e Editor) LiftTarget(ctx context.Context, target Target) (Change, error) {
	t := target.throttle()
	return e.update(ctx, t.Service, rulestore.SourceThrottle, func(doc rulestore.Document) ([]schema.Rule, error) {
		rest, err := doc.Lifting(t.Name())
		if err != nil {
			err = fmt.Errorf("for caller %q and procedure %q, %w", t.Caller, t.Procedure, err)
		}
		return rest, err
	})
}
