package configurator

import (
	"context"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

const (
	// recent is how far back a check looks, unless a trial has just ended.
	recent = 15 * time.Minute
	// A soak that keeps failing is written down this often, so that it does not
	// flush the store's revisions.
	failurePause = time.Hour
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
			verdicts[i] = r.judge(places, t.from, p.now, t.length > 0 && t.over(p.now))
		}}
	}
	p.source.read(ctx, requests)

	for i, r := range rules {
		v := verdicts[i]
		if last := r.State.Setback; v.setback != nil && last != nil && !r.enforced() {
			if t, _ := r.trial(); !t.over(p.now) && p.now.Sub(last.At) < failurePause {
				continue
			}
		}
		if v.setback != nil {
			v.setback.Hurt, v.setback.Others = worstHit(p.losses(ctx, r, v.worst, spans[i].step, seen))
		}
		r.regions = regionOrder(r.policy.Rollout.Regions, seen)
		r.advance(v, p.now, p.fresh())
	}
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

// losses returns what each pair under a rule lost, or would have, in some steps.
func (p *planner) losses(ctx context.Context, r *rule, steps []breach, step time.Duration, seen catalogue) map[names]float64 {
	if r.caller != "" && r.procedure != "" {
		return map[names]float64{r.names: 1}
	}
	losses := map[names]float64{}
	for _, b := range steps {
		start := time.Unix(b.Time, 0)
		pairs := seen.pairs(r.names, b.place)
		p.source.read(ctx, []request{{span{start, start.Add(step), step}, pairs, func(places []placePoints) {
			sent := map[names]float64{}
			for i, pair := range pairs {
				sent[names{pair.Caller, pair.Procedure}] = float64(offered(places[i].points))
			}
			shareLosses(losses, sent, b.excess, r.Shed)
		}}})
	}
	return losses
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
