package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// unrecorded returns the attributes that a quota looks at and a recording lacks.
func unrecorded(rule *schema.Rule) []schema.Attribute {
	if rule.Quota == nil {
		return nil
	}
	return slices.DeleteFunc(match.Needs(rule), func(a schema.Attribute) bool {
		return a.Name() == string(schema.AttributeCaller) || a.Name() == string(schema.AttributeProcedure)
	})
}

// A ledger is what each key has used in a quota's current window. It outlives the
// players, as counters outlive a gap in the traffic.
type ledger struct {
	start int64
	used  map[wire.QuotaKey]uint64
	// blurred means that some traffic had no name of its own, and so no key.
	blurred bool
}

// counter returns the key of a lane under a quota, if the quota counts it now.
func (t *ruleResult) counter(l *lane, now time.Time) (key wire.QuotaKey, ok bool) {
	if t.rule.Quota == nil || t.rule.Expired(now) {
		return key, false
	}
	request := match.Request{Caller: l.bucket.Caller, Procedure: l.bucket.Procedure}
	if slices.ContainsFunc(t.rule.Quota.Per, func(a schema.Attribute) bool { return wire.IsOverflow(request.Value(a)) }) {
		t.blurred = true
		return key, false
	}
	c := match.CounterOf(l.bucket.Service, &t.rule, l.zone, &request, now)
	if t.used == nil || t.start != c.Start {
		t.start, t.used = c.Start, map[wire.QuotaKey]uint64{}
	}
	return c.Key, true
}

// judgeByQuotas takes what the limits let through of a lane's second. A request that
// one quota refuses is charged to none.
func (l *lane) judgeByQuotas(now time.Time) {
	type claim struct {
		*ruleResult
		key  wire.QuotaKey
		left uint64
	}
	var claims []claim
	served := l.offered - l.judged.Dropped
	var tightest *ruleResult
	for _, t := range l.rules {
		if key, ok := t.counter(l, now); ok {
			c := claim{t, key, uint64(t.rule.Quota.Count) - t.used[key]}
			claims = append(claims, c)
			if c.left < served && match.Enforced(&t.rule, l.zone) {
				served, tightest = c.left, t
			}
		}
	}
	if tightest != nil {
		tightest.row.DroppedByRule += l.offered - served - l.judged.Dropped
		l.judged.Dropped, l.judged.ShadowDropped = l.offered-served, min(l.judged.ShadowDropped, served)
	}
	for _, c := range claims {
		fits := min(served, c.left)
		c.used[c.key] += fits
		if over := served - fits; over > l.judged.ShadowDropped { // only a shadow quota is overdrawn
			c.row.ShadowDroppedByRule += over - l.judged.ShadowDropped
			l.judged.ShadowDropped = over
		}
	}
}

// noteQuotas says where the quotas' figures are missing or low.
func (r *Report) noteQuotas(rules []*ruleResult) {
	var late, blurred []string
	for _, t := range rules {
		if missing := unrecorded(&t.rule); len(missing) > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("quota %q was not tried: the recording does not hold its key, or what it matches by: %s", t.rule.Name, missing))
		} else if t.used != nil {
			if start, _ := t.rule.Quota.Window.Around(r.From); start.Before(r.From) {
				late = append(late, t.rule.Name)
			}
		}
		if t.blurred {
			blurred = append(blurred, t.rule.Name)
		}
	}
	r.note("the first window of quota %s began before the recording, and is counted from zero", late)
	r.note("quota %s was not tried on names that the recording has only in overflow buckets", blurred)
}
