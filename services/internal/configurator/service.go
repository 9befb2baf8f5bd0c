package configurator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// A planner makes one service's plan.
type planner struct {
	ServicePlan
	cfg      *Config
	now      time.Time
	full     bool
	policies []policy.Policy
	source   source
	// latest is the service's newest second of history.
	latest time.Time
	// abandoned means that, with no policy, the generated rules may go.
	abandoned bool

	rules map[string]*rule
	pace  time.Duration
}

func (p *planner) run(ctx context.Context) {
	if !p.adopt() {
		return
	}
	var rules []*rule
	for _, r := range p.rules {
		if r.policy != nil {
			rules = append(rules, r)
		}
	}
	// The rollout goes first, to judge each limit by the time that it was in force.
	p.checkRollouts(ctx, rules)
	if p.full {
		p.replan(ctx)
		p.note("left out because the rule store holds no more for one service; heavier traffic came first", fit(p.base, p.rules))
		p.noteSurges()
	}
	p.Stale = !p.fresh() && slices.ContainsFunc(p.policies, func(q policy.Policy) bool { return q.Limits.NeedsHistory() })
	if p.Stale {
		p.Notes = append(p.Notes, p.staleness()+", so no limit falls")
	}
	p.finish()
}

// adopt takes in the stored rules, and reports whether they may be changed.
func (p *planner) adopt() bool {
	p.rules = map[string]*rule{}
	for _, e := range p.base.Rules {
		if e.Source != rulestore.SourceRLC {
			continue
		}
		if e.State == nil || e.State.Version != rulestore.StateVersion {
			p.Notes = append(p.Notes, "left alone: "+errOtherFormat(e.Name).Error())
			return false
		}
		r := stored(e)
		r.policy = owner(p.policies, r.target)
		p.rules[e.Name] = r
	}
	if len(p.policies) == 0 && !p.abandoned {
		p.Unchanged = len(p.rules)
		p.Notes = append(p.Notes, fmt.Sprintf("left alone: it has no policy here, and its rules came from %q", p.base.Writes[rulestore.SourceRLC].Origin))
		return false
	}
	for _, r := range p.rules {
		if r.policy == nil && p.full {
			r.remove("No policy covers it any more.")
		}
	}
	return true
}

func (p *planner) fresh() bool {
	return p.source.err == nil && p.now.Sub(p.latest) <= p.cfg.StaleAfter
}

func (p *planner) staleness() string {
	switch {
	case p.source.err != nil:
		return "history cannot be read"
	case p.latest.IsZero():
		return "history has nothing for this service"
	}
	return "history ends at " + stamp(p.latest)
}

func (p *planner) longestWindow() (window time.Duration) {
	for i := range p.policies {
		window = max(window, p.policies[i].Limits.Window)
	}
	return window
}

// replan works out the limit of every rule that the policies ask for.
func (p *planner) replan(ctx context.Context) {
	seen := p.source.list(ctx, p.now.Add(-p.longestWindow()), p.now)
	p.propose(seen)

	var requests []request
	var young []string
	var dropping []*rule
	for _, r := range p.rules {
		if r.policy == nil {
			continue
		}
		r.regions = regionOrder(r.policy.Rollout.Regions, seen)
		s := &r.policy.Limits
		requests = append(requests, request{span{p.now.Add(-s.Window), p.now, limits.Step}, seen.series(r.target), func(places []placePoints) {
			points, failover := withFailover(places)
			r.weight = offered(points)
			if r.State == nil && !r.namedByPolicy() && oneOff(s, points) {
				return
			}
			d := limits.Decide(s, p.now, points, r.setting())
			if d.Setting == nil {
				young = append(young, r.Name)
				return
			}
			if !d.TooLittle {
				r.leftOut = listSurges(d, failover, p.now)
			}
			r.decide(d, explain(r.policy, d, failover), p.now, p.fresh() || !s.NeedsHistory())
			r.restate()
			if r.mayDropAJob(places, p.now) {
				dropping = append(dropping, r)
			}
		}})
	}
	p.source.read(ctx, requests)
	p.note("no rule yet, with too little history", young)
	p.spareJobs(ctx, dropping, seen)
}

// propose adds a blank rule for each target that has none.
func (p *planner) propose(seen catalogue) {
	people := map[string]bool{}
	for _, e := range p.base.Rules {
		people[e.Name] = e.Source != rulestore.SourceRLC
	}
	var clashes, unfit []string
	for _, t := range targets(p.policies, seen) {
		r := blank(t, owner(p.policies, t))
		switch {
		case p.rules[r.Name] != nil:
		case people[r.Name]:
			clashes = append(clashes, r.Name)
		case !t.nameable():
			unfit = append(unfit, r.Name)
		default:
			p.rules[r.Name] = r
		}
	}
	p.note("not generated, because a person's rule has the name", clashes)
	p.note("not generated, because no rule can name that caller or procedure", unfit)
}

// oneOff reports whether traffic was a one-off, such as a scanner's or a typo's.
func oneOff(s *limits.Settings, points []usage.Point) bool {
	const leastRequests = 100
	steps := 0
	for _, point := range points {
		if point.Offered > 0 {
			steps++
		}
	}
	return offered(points) < leastRequests || steps == 1 && s.MinHistory > limits.Step
}

func offered(points []usage.Point) (sum uint64) {
	for _, point := range points {
		sum += point.Offered
	}
	return sum
}

// note adds one line about any number of rules.
func (p *planner) note(what string, rules []string) {
	const shown = 3
	if len(rules) == 0 {
		return
	}
	slices.Sort(rules)
	line := what + ": " + strings.Join(rules[:min(len(rules), shown)], ", ")
	if len(rules) > shown {
		line += fmt.Sprintf(" and %d more", len(rules)-shown)
	}
	p.Notes = append(p.Notes, line)
}

// finish turns the rules into entries and changes.
func (p *planner) finish() {
	for _, name := range slices.Sorted(maps.Keys(p.rules)) {
		r := p.rules[name]
		if r.State != nil {
			if !reflect.DeepEqual(r.before, &r.Rule) {
				r.Changed, r.Author = p.now, p.cfg.Author
			}
			p.entries = append(p.entries, r.Entry)
			p.pace = min(p.pace, cmp.Or(r.pace(), p.pace))
			if len(r.changes) == 0 {
				p.Unchanged++
			}
		}
		p.Changes = append(p.Changes, r.changes...)
	}
	if len(p.Changes) > 0 {
		trimHurt(p.base, p.entries)
	}
}
