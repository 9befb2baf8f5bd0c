package configurator

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

const (
	// recent is how far back a check looks, unless a trial has just ended.
	recent = 15 * time.Minute
	// A soak that keeps failing is written down this often, so that it does not
	// flush the store's revisions.
	failurePause = time.Hour
	// Peaks this many seconds apart belong to one burst.
	burstSeconds = 60
)

// A load is how much of its limit a rule has lately used at its busiest.
type load struct {
	rule string
	used float64
}

// checkRollouts judges each rule by its latest traffic, and moves it on or back.
func (p *planner) checkRollouts(ctx context.Context, rules []*rule) {
	if len(rules) == 0 {
		return
	}
	spans, earliest := make([]span, len(rules)), p.now.Add(-recent)
	for i, r := range rules {
		spans[i] = p.evidence(r)
		if spans[i].from.Before(earliest) {
			earliest = spans[i].from
		}
	}
	seen := p.source.list(ctx, earliest, p.now)

	requests, verdicts := make([]request, len(rules)), make([]*verdict, len(rules))
	for i, r := range rules {
		requests[i] = request{spans[i], seen.series(r.target), func(places []placePoints) {
			p.loads = append(p.loads, load{r.Name, r.used(places, p.now.Add(-recent))})
			t, _ := r.trial()
			verdicts[i] = r.judge(places, spans[i].step, t.from, p.now)
			if r.State.Stage == rulestore.StageWaiting && r.policy.Rollout.Approval {
				// The soak's last seconds may have reached history after it ended.
				verdicts[i].all = r.judge(places, spans[i].step, t.from.Add(-recent), p.now).all
			}
		}}
	}
	p.source.read(ctx, requests)
	whole := p.lookBack(ctx, rules, verdicts)
	if whole == nil {
		whole = seen
	}

	held := map[string][]string{}
	for i, r := range rules {
		v := verdicts[i]
		r.regions = regionOrder(r.policy.Rollout.Regions, seen)
		if failure := r.failure(v); failure != nil {
			if r.held = r.failedLately(failure, p.now); !r.held {
				r.rollBack(p.blame(ctx, r, failure, seen), p.now)
			}
			continue
		}
		if doubt := r.doubt(v); doubt != "" {
			r.held, held[doubt] = true, append(held[doubt], r.Name)
			continue
		}
		var warning *rulestore.Setback
		if h := r.warning(v, p.now); h != nil {
			warning = p.blame(ctx, r, h, whole)
		}
		r.advance(v, warning, p.now, p.caughtUp(r))
	}
	for _, doubt := range slices.Sorted(maps.Keys(held)) {
		p.note(doubt, held[doubt])
	}
}

// caughtUp reports whether history is fresh, and has the end of the rule's soak.
// What came later would never be held against it.
func (p *planner) caughtUp(r *rule) bool {
	t, _ := r.trial()
	return p.fresh() && (r.enforced() || !p.latest.Before(t.from.Add(t.length-time.Second)))
}

// lookBack reads the whole window of each rule that would now leave its soak, and
// returns the series of that time, or nil if there is no such rule.
func (p *planner) lookBack(ctx context.Context, rules []*rule, verdicts []*verdict) (seen catalogue) {
	var requests []request
	for i, r := range rules {
		v, s := verdicts[i], &r.policy.Limits
		if !s.NeedsHistory() || !r.leavingSoak(v, p.now, p.caughtUp(r)) {
			continue
		}
		if seen == nil {
			seen = p.source.list(ctx, p.now.Add(-p.longestWindow()), p.now)
		}
		requests = append(requests, request{span{p.now.Add(-s.Window), p.now, limits.Step}, seen.series(r.target), func(places []placePoints) {
			v.past = r.review(places, p.now)
			v.past.unread = p.source.err != nil
		}})
	}
	p.source.read(ctx, requests)
	return seen
}

// evidence returns what to read of a rule's traffic: all of its trial in a full
// plan or once that is over, and otherwise the last minutes.
func (p *planner) evidence(r *rule) span {
	s := span{p.now.Add(-recent), p.now, time.Minute}
	t, on := r.trial()
	if !on {
		return s
	}
	if age := p.now.Sub(t.from); age <= recent {
		// A minute would take in traffic from before so young a trial.
		s.step = time.Second
	} else if p.full || t.length > 0 && t.over(p.now) {
		// A trial that has long lacked data is judged by its latest part.
		s.from = p.now.Add(-min(age, max(2*t.length, day)))
		if p.now.Sub(s.from) > 2*day {
			s.step = 5 * time.Minute
		}
	}
	return s
}

// used returns the busiest second since a time, as a share of the limit.
func (r *rule) used(places []placePoints, from time.Time) (most float64) {
	for _, p := range places {
		for _, point := range p.points {
			if at := time.Unix(point.PeakTime, 0); !at.Before(from) {
				most = max(most, point.Peak/max(r.LimitAt(at), 1))
			}
		}
	}
	return most
}

// blame returns a harm with the pairs that lost most by it, or would have.
func (p *planner) blame(ctx context.Context, r *rule, h *harm, seen catalogue) *rulestore.Setback {
	setback := h.Setback
	setback.Hurt, setback.Others = worstHit(p.losses(ctx, r, h, seen))
	return &setback
}

func (p *planner) losses(ctx context.Context, r *rule, h *harm, seen catalogue) map[names]float64 {
	if r.caller != "" && r.procedure != "" {
		return map[names]float64{r.names: 1}
	}
	losses := map[names]float64{}
	for _, b := range h.worst {
		start := time.Unix(b.Time, 0)
		pairs := seen.pairs(r.names, b.place)
		p.source.read(ctx, []request{{span{start, start.Add(h.step), h.step}, pairs, func(places []placePoints) {
			shareLosses(losses, sentIn(b, pairs, places), b.excess, r.Shed)
		}}})
	}
	return losses
}

// sentIn returns what each pair sent while a step was over its limit. A burst is
// lost in the sums of a step that was under it on average, so there the pairs
// that peaked at about that time count with their peaks, and the rest with their means.
func sentIn(b breach, pairs []usage.Series, places []placePoints) map[names]float64 {
	burst := b.Rate() <= b.limit
	sent := map[names]float64{}
	for i, pair := range pairs {
		n := names{pair.Caller, pair.Procedure}
		for _, point := range places[i].points {
			switch {
			case !burst:
				sent[n] += float64(point.Offered)
			case max(point.PeakTime-b.PeakTime, b.PeakTime-point.PeakTime) <= burstSeconds:
				sent[n] += point.Peak
			default:
				sent[n] += point.Rate()
			}
		}
	}
	return sent
}

// pairs returns the series that make up a sum in one place.
func (c catalogue) pairs(sum names, place schema.Place) (pairs []usage.Series) {
	for n, all := range c {
		if n.caller == "" || n.procedure == "" || !sum.includes(n) {
			continue
		}
		for _, s := range all {
			if s.Place == place {
				pairs = append(pairs, s)
			}
		}
	}
	return pairs
}
