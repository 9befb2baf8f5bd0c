package configurator

import (
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/streams/rulestore"
)

// A trial is the time over which a rule must do no harm, before its next step.
type trial struct {
	from   time.Time
	length time.Duration
}

func (t trial) over(now time.Time) bool { return !now.Before(t.from.Add(t.length)) }

// trial returns false for a rule that has finished its rollout.
func (r *rule) trial() (trial, bool) {
	s, rollout := r.State, &r.policy.Rollout
	switch s.Stage {
	case rulestore.StageSoaking:
		if s.Setback != nil && s.Setback.Rollback {
			return trial{s.Since, max(rollout.Soak, shadowHold)}, true
		}
		return trial{s.Since, rollout.Soak}, true
	case rulestore.StageWaiting:
		return trial{s.Since, 0}, true
	case rulestore.StagePartial:
		if s.Watch != nil {
			return trial{s.Watch.From, rollout.RegionGap}, true
		}
		return trial{s.Since, rollout.RegionGap}, true
	}
	if s.Watch == nil {
		return trial{}, false
	}
	return trial{s.Watch.From, rollout.Watch}, true
}

// pace returns how soon the rule may want another check, or 0 if it has no wish.
func (r *rule) pace() time.Duration {
	if r.policy == nil || r.State.Stage == rulestore.StageWaiting {
		return 0
	}
	if t, on := r.trial(); on {
		return max(t.length, shortestPause)
	}
	return 0
}

// advance takes the step, if any, that a verdict on the rule's trial calls for.
func (r *rule) advance(v *verdict, now time.Time, fresh bool) {
	t, on := r.trial()
	if !on {
		return
	}
	// A trial of no length asks for no evidence, and hears none.
	if v.setback != nil && (t.length > 0 || r.State.Stage == rulestore.StageWaiting) {
		r.rollBack(v.setback, now)
		return
	}
	if proven := t.length == 0 || fresh && v.covers(t.length); !proven || !t.over(now) {
		return
	}
	switch s := r.State; {
	case s.Stage == rulestore.StageEnforced:
		s.Watch = nil
		r.recordChange(Update, "The last change dropped no ordinary traffic, and is no longer watched.")
	case s.Stage == rulestore.StagePartial:
		r.promote(now, "The regions before were clean")
	case !r.policy.Rollout.Approval:
		r.promote(now, "The soak was clean")
	case s.Stage == rulestore.StageSoaking:
		s.Stage, s.Since, s.Setback = rulestore.StageWaiting, now, nil
		r.recordChange(Wait, "The soak was clean; it stays in shadow until it is approved.")
	}
}

// promote enforces the rule in one more region. The last step is to everywhere,
// so that a region that opens later is covered.
func (r *rule) promote(now time.Time, because string) {
	s := r.State
	if !r.enforced() {
		s.Setback = nil
	}
	r.Mode, s.Since = schema.ModeEnforce, now
	if len(s.Next) > 1 {
		r.EnforceIn = slices.Concat(r.EnforceIn, schema.Places{schema.Place(s.Next[0])})
		s.Stage, s.Next = rulestore.StagePartial, s.Next[1:]
	} else {
		r.EnforceIn, s.Stage, s.Next = nil, rulestore.StageEnforced, nil
	}
	watch := &rulestore.Watch{From: now}
	if s.Watch != nil {
		watch.Good = s.Watch.Good
	}
	s.Watch = watch
	if s.Accepted {
		s.Watch, s.Accepted = nil, s.Stage == rulestore.StagePartial
	}
	r.recordChange(Promote, fmt.Sprintf("%s; it is now enforced %s.", because, r.where()))
}

// rollBack starts a soak over, or undoes the last change.
func (r *rule) rollBack(setback *rulestore.Setback, now time.Time) {
	s, action := r.State, FailSoak
	if r.enforced() {
		setback.Rollback, action = true, RollBack
	}
	if s.Watch != nil && s.Watch.Good != nil {
		good := s.Watch.Good
		back := atLeast(&limits.Setting{Limit: good.Limit, Schedule: good.Schedule, Usual: good.Usual}, r.setting())
		back.Moved = now
		r.set(back, good.Why)
	} else {
		if r.enforced() {
			s.Next = r.regions
		}
		r.Mode, r.EnforceIn, s.Stage = schema.ModeShadow, nil, rulestore.StageSoaking
	}
	s.Since, s.Watch, s.Setback = now, nil, setback
	r.recordChange(action, r.setbackSentence())
}

// approve is a person's word that the rule may take its next step now. It
// reports whether there was one.
func (r *rule) approve(now time.Time, author string) bool {
	switch s := r.State; {
	case r.enforced() && s.Setback != nil && !s.Accepted:
		s.Accepted = true
		r.recordChange(Update, fmt.Sprintf("Approved by %s; the next plan sets the lower limit, and it is not rolled back again.", author))
	case s.Stage != rulestore.StageEnforced:
		s.Accepted = s.Accepted || s.Setback != nil
		r.promote(now, "Approved by "+author)
		r.Changed, r.Author = now, author
	default:
		return false
	}
	return true
}
