package configurator

import (
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/streams/rulestore"
)

const (
	day = 24 * time.Hour
	// After a rollback a limit does not fall for a week, by when history has the
	// same weekday again. A rule that went back to shadow stays there for a day.
	limitHold  = 7 * day
	shadowHold = day
)

// A rule is a generated rule while it is being planned. State is nil until it
// has a limit, and after it is removed. What State points to is never changed in
// place, because the stored document shares it.
type rule struct {
	rulestore.Entry
	target
	policy *policy.Policy
	// before is the rule as stored, or nil. last is it as of the latest change.
	before, last *schema.Rule
	changes      []Change
	// weight is its requests in the window, and regions the order of its rollout.
	weight  uint64
	regions []string
	// leftOut lists the surges that the limit ignores, as its reason words them.
	leftOut string
	// held means that its soak will not end soon, however short it is.
	held bool
}

func stored(e rulestore.Entry) *rule {
	r := &rule{Entry: e, target: targetOf(&e.Rule), before: &e.Rule, last: &e.Rule}
	r.State, r.leftOut = new(*e.State), leftOutIn(e.Reason)
	return r
}

func blank(t target, p *policy.Policy) *rule {
	return &rule{Entry: rulestore.Entry{Rule: t.rule(), Source: rulestore.SourceRLC}, target: t, policy: p}
}

// recordChange records a change that has just been made.
func (r *rule) recordChange(action Action, reason string) {
	r.Reason = r.sentence()
	after := new(r.Rule)
	r.changes = append(r.changes, Change{Rule: r.Name, Action: action, Before: r.last, After: after, State: new(*r.State), Reason: reason})
	r.last = after
}

func (r *rule) remove(reason string) {
	r.State, r.changes = nil, nil
	if r.before != nil {
		r.changes = []Change{{Rule: r.Name, Action: Remove, Before: r.before, Reason: reason}}
	}
}

// namedByPolicy reports whether the policy names the target itself, so that it is not
// left out however little traffic it has.
func (r *rule) namedByPolicy() bool {
	named := func(list schema.Patterns, name string) bool {
		return name == "" || slices.Contains(list, schema.Pattern(name))
	}
	return named(r.policy.Callers, r.caller) && named(r.policy.Procedures, r.procedure)
}

func (r *rule) enforced() bool { return r.Mode != schema.ModeShadow }

func (r *rule) setting() *limits.Setting {
	if r.State == nil {
		return nil
	}
	return &limits.Setting{Limit: r.Limit, Schedule: r.Schedule, Usual: r.State.Usual, Moved: r.State.Moved, Busy: r.State.Busy}
}

func (r *rule) set(s *limits.Setting, why rulestore.Why) {
	r.Limit, r.Schedule = s.Limit, s.Schedule
	r.State.Usual, r.State.Moved, r.State.Why = s.Usual, s.Moved, why
	if s.Busy > 0 { // a last good limit has none
		r.State.Busy = s.Busy
	}
}

// decide takes a decision on the limit into the rule.
func (r *rule) decide(d limits.Decision, why rulestore.Why, now time.Time, mayFall bool) {
	was, next := r.setting(), d.Setting
	if was == nil {
		r.State = &rulestore.State{Version: rulestore.StateVersion, Stage: rulestore.StageSoaking, Since: now, Next: r.regions}
		r.Shed = r.policy.Shed
		r.set(next, why)
		r.recordChange(Add, r.sentence())
		return
	}
	changed := d.Changed
	if changed && (!mayFall || r.holding(d, now)) && exceeds(was, next, now, 0) {
		next, why.Bound = atLeast(next, was), string(limits.Held)
		if r.raisedForJob() {
			why.Bound = string(forJob)
		}
		changed = exceeds(next, was, now, r.policy.Limits.MinChange)
	}
	if changed {
		r.changeLimit(next, why, now)
	}
	r.follow(why, !d.TooLittle && !d.Changed)
}

// holding reports whether a rollback still stands in the way of a decision.
func (r *rule) holding(d limits.Decision, now time.Time) bool {
	s := r.State.Setback
	if s == nil || !s.Rollback || !r.enforced() || r.State.Accepted || d.Setting.Schedule == nil && d.Setting.Limit >= s.Peak {
		return false
	}
	// A number that a person wrote would be no better next week.
	written := !r.policy.Limits.NeedsHistory() || d.Bound == limits.AtCeiling && d.Setting.Limit < s.Peak
	return written || now.Before(s.At.Add(limitHold))
}

func (r *rule) changeLimit(next *limits.Setting, why rulestore.Why, now time.Time) {
	was, s := r.setting(), r.State
	if r.enforced() && exceeds(was, next, now, 0) {
		// A limit that was still being watched is not yet known to be good.
		good := &rulestore.GoodLimit{Limit: was.Limit, Schedule: was.Schedule, Usual: was.Usual, Why: s.Why}
		if s.Watch != nil && s.Watch.Good != nil && s.Watch.Good.Limit >= was.Limit {
			good = s.Watch.Good
		}
		s.Watch = &rulestore.Watch{From: now, Good: good}
		if s.Accepted || r.policy.Rollout.Watch == 0 {
			s.Watch = nil
		}
		s.Setback, s.Accepted = nil, s.Accepted && s.Stage == rulestore.StagePartial
	}
	if r.raisedForJob() && why.Bound != string(forJob) {
		s.Setback = nil
	}
	r.set(next, why)
	action := Reschedule
	if next.Limit > was.Limit {
		action = Raise
	} else if next.Limit < was.Limit {
		action = Lower
	} else if next.Schedule == nil && was.Schedule == nil {
		action = Update
	}
	r.recordChange(action, r.sentence())
}

// follow brings in what the policy says besides the limit. agreed means that why
// accounts for the limit that the rule already has.
func (r *rule) follow(why rulestore.Why, agreed bool) {
	s := r.State
	moved := agreed && (s.Why.Policy != why.Policy || s.Why.Kind != why.Kind)
	// With history down, the service's own regions are not known.
	reordered := !r.enforced() && r.weight > 0 && !slices.Equal(s.Next, r.regions)
	if !moved && !reordered && r.Shed == r.policy.Shed {
		return
	}
	r.Shed = r.policy.Shed
	if moved {
		s.Why = why
	}
	if reordered {
		s.Next = r.regions
	}
	r.recordChange(Update, "Its policy or its regions changed, and its limit did not.")
}

// exceeds reports whether a is at any time from now above b by more than a share.
func exceeds(a, b *limits.Setting, now time.Time, share float64) bool {
	for t := now; ; t = t.Add(limits.Step) {
		if a.At(t) > b.At(t)*(1+share) {
			return true
		}
		_, inA := a.Schedule.At(t)
		_, inB := b.Schedule.At(t)
		if !inA && !inB {
			return false
		}
	}
}

// atLeast returns s, raised to floor wherever that is higher.
func atLeast(s, floor *limits.Setting) *limits.Setting {
	out := *s
	out.Limit = max(s.Limit, floor.Limit)
	if floor.Usual >= s.Usual {
		out.Usual, out.Moved = floor.Usual, floor.Moved
	}
	if s.Schedule != nil {
		out.Schedule = new(*s.Schedule)
		out.Schedule.Limits = slices.Clone(s.Schedule.Limits)
		step := time.Duration(s.Schedule.StepSeconds) * time.Second
		for i, limit := range s.Schedule.Limits {
			out.Schedule.Limits[i] = max(limit, floor.At(s.Schedule.Start.Add(time.Duration(i)*step)))
		}
	}
	return &out
}
