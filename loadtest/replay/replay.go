// Package replay tries rules on recorded traffic. It runs GRL's own clients,
// aggregators and controllers in virtual time, so a day takes seconds, nothing
// live is touched, and the same input always gives the same report.
package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// ErrNoData means that a source held not one second to report on.
var ErrNoData = errors.New("no data in the range")

// Run replays a source against rules, such as those of [schema.LoadRules]. A
// rule expires by the recorded time.
func Run(ctx context.Context, source Source, rules []schema.RuleSet) (*Report, error) {
	r := &run{rules: map[string][]*ruleResult{}, players: map[string]*player{}, summary: newSummary()}
	if err := r.setRules(rules); err != nil {
		return nil, err
	}
	for second, err := range source.Seconds(ctx) {
		if skipped, ok := errors.AsType[*SkippedRecord](err); ok {
			r.summary.skip(*skipped)
			continue
		}
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = r.take(second)
		}
		if err != nil {
			return nil, err
		}
	}
	r.drain()
	if report := &r.summary.report; report.Seconds == 0 && report.Skipped > 0 {
		return nil, fmt.Errorf("%w, but for %d skipped records; the first is at %w", ErrNoData, report.Skipped, &report.SkippedRecords[0])
	} else if report.Seconds == 0 {
		return nil, ErrNoData
	}
	return r.summary.close(r.rules), nil
}

// A gap of up to this long is cut out, as if the traffic had gone on through it.
// After a longer one, every ratio would have lapsed, and the fleet starts afresh.
const shortGap = 5 * time.Second

type run struct {
	rules   map[string][]*ruleResult // by service
	players map[string]*player
	summary *summary

	begun bool
	last  time.Time
}

// A ruleResult is a rule and its row of the report.
type ruleResult struct {
	rule   schema.Rule
	row    RuleRow
	*quota // nil for a limit
}

func (r *run) setRules(sets []schema.RuleSet) error {
	for _, set := range sets {
		if err := set.Validate(); err != nil {
			return err
		}
		if r.rules[set.Service] != nil {
			return fmt.Errorf("service %q has two sets of rules", set.Service)
		}
		for _, rule := range set.Rules {
			r.rules[set.Service] = append(r.rules[set.Service], &ruleResult{rule: rule, row: RuleRow{Row: Row{Service: set.Service, Name: rule.Name}}, quota: newQuota(rule)})
		}
	}
	return nil
}

func (r *run) take(s Second) error {
	s.Time = s.Time.UTC().Truncate(time.Second)
	if r.begun && !s.Time.After(r.last) {
		return fmt.Errorf("second %s comes after %s; give each once, in order", s.Time.Format(time.RFC3339), r.last.Format(time.RFC3339))
	}
	if s.Time.Sub(r.last) > shortGap+time.Second {
		r.drain()
	}
	r.begun, r.last = true, s.Time
	if !s.LeadIn {
		r.summary.cover(s.Time)
	}
	for _, c := range s.Counts {
		if err := r.route(&s, c); err != nil {
			return fmt.Errorf("%s: %w", s.Time.Format(time.RFC3339), err)
		}
	}
	// Players share nothing but sums, so their order does not matter.
	maps.DeleteFunc(r.players, func(_ string, p *player) bool {
		p.advance(moment{s.Time, !s.LeadIn})
		return len(p.lanes) == 0
	})
	r.summary.bound()
	return nil
}

// route gives a count to its service's player. What no rule matches is admitted
// whatever the fleet does, so it goes straight into the summary.
func (r *run) route(s *Second, c Count) error {
	if c.Offered > wire.MaxCount {
		return fmt.Errorf("%d requests in a second; the most is %d", c.Offered, uint64(wire.MaxCount))
	}
	key := c.lane()
	service := key.bucket.Service
	if c.Request != nil {
		for _, t := range r.rules[service] {
			t.learn(c.Request)
		}
	}
	p := r.players[service]
	var l *lane
	if p != nil {
		l = p.byKey[key]
	}
	if l == nil && c.Offered > 0 {
		if rules := matching(r.rules[service], key, c.Request != nil); len(rules) > 0 {
			if p == nil {
				p = newPlayer(r.rules[service], s.Time, r.summary)
				r.players[service] = p
			}
			var err error
			if l, err = p.addLane(key, rules); err != nil {
				return err
			}
		}
	}
	if l != nil {
		l.window[newest] = l.window[newest].Plus(c.counts())
		if !s.LeadIn && c.Offered > 0 {
			p.visits[newest] = append(p.visits[newest], visit{l, c.counts(), c.Request})
		}
	} else if !s.LeadIn {
		r.summary.add(&key.bucket, unjudged(c.counts()))
	}
	return nil
}

func matching(rules []*ruleResult, key laneKey, detailed bool) (found []*ruleResult) {
	for _, t := range rules {
		if t.counts(key.bucket.Key, detailed) && t.rule.Where.Contains(key.zone) {
			found = append(found, t)
		}
	}
	return found
}

// counts reports whether a rule can count some of a bucket, whose requests may be known in detail.
func (t *ruleResult) counts(key wire.Key, detailed bool) bool {
	if t.rule.Quota == nil {
		return key.CountedBy(&t.rule)
	}
	return (detailed || len(t.needs) == 0) && match.MayCount(&t.rule, key)
}

func (r *run) drain() {
	for _, p := range r.players {
		p.drain()
	}
	clear(r.players)
}
