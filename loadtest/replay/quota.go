package replay

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// A quota is what each key has used in a rule's current window. It outlives the
// players, as counters outlive a gap in the traffic.
type quota struct {
	// needs are the attributes that it looks at beyond a bucket's names, and missing
	// those of them that no request so far has had recorded.
	needs   map[string]bool
	missing []schema.Attribute
	matcher *match.Quotas
	namer   *httprpc.Namer

	start int64
	used  map[wire.QuotaKey]uint64
	// blurred means that some traffic had no name of its own, and so no key.
	blurred bool
}

// No recording holds the descriptors that Envoy sent.
const descriptor schema.Attribute = "descriptor"

func newQuota(rule schema.Rule) *quota {
	if rule.Quota == nil {
		return nil
	}
	q := &quota{needs: map[string]bool{}, matcher: match.NewQuotas([]schema.Rule{rule})}
	q.namer, _ = httprpc.NewNamer(httprpc.Naming{Logger: slog.New(slog.DiscardHandler)}) // which has nothing to refuse
	q.missing = slices.DeleteFunc(match.Needs(&rule), (*Request)(nil).records)
	if len(rule.Quota.Descriptor) > 0 {
		q.missing = append(q.missing, descriptor)
	}
	for _, a := range q.missing {
		q.needs[a.Name()] = true
	}
	return q
}

func (q *quota) learn(r *Request) {
	if q.untried() {
		q.missing = slices.DeleteFunc(q.missing, r.records)
	}
}

func (q *quota) untried() bool { return q != nil && len(q.missing) > 0 }

// meet returns what a quota sees of a visit, if it counts it.
func (q *quota) meet(v visit) (request match.Request, ok bool) {
	request = match.Request{Caller: v.lane.bucket.Caller, Procedure: v.lane.bucket.Procedure}
	if len(q.needs) == 0 {
		return request, true // as its lane does
	} else if q.untried() || v.request == nil {
		return request, false
	}
	request.Attributes = v.request.read(q.namer, q.needs)
	for range q.matcher.Met(&request) {
		ok = true
	}
	return request, ok
}

// counter returns the key of a request under a quota, if the quota counts it now.
func (t *ruleResult) counter(l *lane, request *match.Request, now time.Time) (key wire.QuotaKey, ok bool) {
	if t.rule.Expired(now) {
		return key, false
	}
	overflows := func(a schema.Attribute) bool { return !t.needs[a.Name()] && wire.IsOverflow(request.Value(a)) }
	if slices.ContainsFunc(t.rule.Quota.Per, overflows) {
		t.blurred = true
		return key, false
	}
	c := match.CounterOf(l.bucket.Service, &t.rule, l.zone, request, now)
	if t.used == nil || t.start != c.Start {
		t.start, t.used = c.Start, map[wire.QuotaKey]uint64{}
	}
	return c.Key, true
}

// judgeByQuotas takes what the limits let through of a visit, and returns the rules
// of both kinds that it met. A request that one quota refuses is charged to none.
func (v visit) judgeByQuotas(counts *Totals, now time.Time) (met []*ruleResult) {
	type claim struct {
		*ruleResult
		key  wire.QuotaKey
		left uint64
	}
	if !slices.ContainsFunc(v.lane.rules, func(t *ruleResult) bool { return t.quota != nil }) {
		return v.lane.rules
	}
	var claims []claim
	served := counts.Admitted
	var tightest *ruleResult
	for _, t := range v.lane.rules {
		if t.quota == nil {
			met = append(met, t)
			continue
		}
		request, ok := t.meet(v)
		if !ok {
			continue
		}
		met = append(met, t)
		if key, ok := t.counter(v.lane, &request, now); ok {
			c := claim{t, key, uint64(t.rule.Quota.Count) - t.used[key]}
			claims = append(claims, c)
			if c.left < served && match.Enforced(&t.rule, v.lane.zone) {
				served, tightest = c.left, t
			}
		}
	}
	if tightest != nil {
		tightest.row.DroppedByRule += counts.Admitted - served
		counts.Admitted, counts.Dropped, counts.ShadowDropped = served, counts.Offered-served, min(counts.ShadowDropped, served)
	}
	for _, c := range claims {
		fits := min(served, c.left)
		c.used[c.key] += fits
		if over := served - fits; over > counts.ShadowDropped { // only a shadow quota is overdrawn
			c.row.ShadowDroppedByRule += over - counts.ShadowDropped
			counts.ShadowDropped = over
		}
	}
	return met
}

// noteQuotas says where the quotas' figures are missing or low.
func (r *Report) noteQuotas(rules []*ruleResult) {
	var late, blurred []string
	for _, t := range rules {
		if t.quota == nil {
			continue
		}
		if t.untried() {
			r.Notes = append(r.Notes, fmt.Sprintf("quota %q was not tried: the recording does not hold its key, or what it matches by: %s", t.rule.Name, t.missing))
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
