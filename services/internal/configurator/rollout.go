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
	if r.policy == nil || r.held || r.State.Stage == rulestore.StageWaiting {
		return 0
	}
	if t, on := r.trial(); on {
		return max(t.length, shortestPause)
	}
	return 0
}

// failure returns the harm, if any, that ends the rule's trial. Only rates tell an
// attack from a job, so a surge fails a soak unless a person will be shown it.
func (r *rule) failure(v *verdict) *harm {
	t, on := r.trial()
	// A trial of no length asks for no evidence.
	asks := t.length > 0 || r.State.Stage == rulestore.StageWaiting
	switch {
	case !on:
	case !r.enforced() && !r.policy.Rollout.Approval && (asks || r.policy.Limits.NeedsHistory()):
		return v.all
	case asks:
		return v.ordinary
	}
	return nil
}

// failedLately reports whether a failure can wait to be written down, because
// one much like it just was. The soak cannot end meanwhile.
func (r *rule) failedLately(h *harm, now time.Time) bool {
	s := r.State
	if s.Stage != rulestore.StageSoaking || s.Setback == nil || r.warned() {
		return false
	}
	t, _ := r.trial()
	return (t.length == 0 || !t.over(now)) && now.Sub(s.Since) < failurePause && !r.muchWorse(h)
}

func (r *rule) muchWorse(h *harm) bool {
	return !r.State.Setback.Rollback && h.Peak > surgeFactor*r.State.Setback.Peak
}

// warned reports whether the setback restarted nothing, and is there for the
// person who approves the rule.
func (r *rule) warned() bool {
	s := r.State
	return !r.enforced() && s.Setback != nil && !s.Setback.Rollback && (s.Stage == rulestore.StageWaiting || s.Setback.At.After(s.Since))
}

// warning returns harm that the person who approves the rule has yet to be shown.
func (r *rule) warning(v *verdict, now time.Time) *harm {
	last := r.State.Setback
	switch {
	case r.enforced() || !r.policy.Rollout.Approval:
	case last != nil && last.Rollback && v.past == nil: // it sets the length of the soak
	case r.warned():
		if v.all != nil && v.all.PeakTime.After(last.PeakTime) && (now.Sub(last.At) >= failurePause || r.muchWorse(v.all)) {
			return v.all
		}
	case v.all != nil:
		return v.all
	case v.past != nil:
		return v.past.harm
	}
	return nil
}

// passed reports whether the trial is over, with enough evidence, if it did not fail.
func (r *rule) passed(v *verdict, now time.Time, caughtUp bool) bool {
	t, on := r.trial()
	return on && t.over(now) && (t.length == 0 || caughtUp && v.covers(t.length))
}

func (r *rule) leavingSoak(v *verdict, now time.Time, caughtUp bool) bool {
	staying := r.enforced() || r.State.Stage == rulestore.StageWaiting && r.policy.Rollout.Approval
	return !staying && r.failure(v) == nil && r.passed(v, now, caughtUp)
}

// advance takes the step, if any, that follows a trial that did not fail. warning
// is for the person who approves the rule, or nil.
func (r *rule) advance(v *verdict, warning *rulestore.Setback, now time.Time, caughtUp bool) {
	s, passed := r.State, r.passed(v, now, caughtUp)
	switch {
	case passed && s.Stage == rulestore.StageEnforced:
		s.Watch = nil
		r.recordChange(Update, "The last change dropped no ordinary traffic"+surgeAside(v.all)+", and is no longer watched.")
	case passed && s.Stage == rulestore.StagePartial:
		r.promote(now, "The regions before were clean"+surgeAside(v.all))
	case passed && !r.policy.Rollout.Approval:
		r.promote(now, "The soak was clean")
	case passed && s.Stage == rulestore.StageSoaking:
		if warning == nil && r.warned() {
			warning = s.Setback
		}
		s.Stage, s.Since, s.Setback = rulestore.StageWaiting, now, warning
		soak := "The soak was clean"
		if warning != nil {
			soak = "The soak is over"
		}
		r.recordChange(Wait, sentences(soak+"; it stays in shadow until it is approved.", r.trouble()))
	case warning != nil:
		s.Setback = warning
		r.recordChange(Update, r.setbackSentence(warning))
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
	s, action, kept := r.State, FailSoak, setback
	if r.enforced() {
		setback.Rollback, action = true, RollBack
	} else if s.Setback != nil && s.Setback.Rollback {
		kept = s.Setback // so that the soak still lasts a day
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
	s.Since, s.Watch, s.Setback = now, nil, kept
	r.recordChange(action, r.setbackSentence(setback))
}

// approve is a person's word that the rule may take its next step now. It
// reports whether there was one.
func (r *rule) approve(now time.Time, author string) bool {
	switch s := r.State; {
	case r.enforced() && s.Setback != nil && !s.Accepted:
		s.Accepted = true
		r.recordChange(Update, fmt.Sprintf("Approved by %s; the next plan sets the lower limit, and no watch undoes it.", author))
	case s.Stage != rulestore.StageEnforced:
		s.Accepted = s.Accepted || s.Setback != nil && !r.warned()
		accepted := ""
		if !r.enforced() && s.Setback != nil {
			accepted = harmSentence(s.Setback)
		}
		r.promote(now, "Approved by "+author)
		last := &r.changes[len(r.changes)-1]
		last.Reason = sentences(last.Reason, accepted)
		r.Changed, r.Author = now, author
	default:
		return false
	}
	return true
}
