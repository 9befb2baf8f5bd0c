package match

import (
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// MayMeet reports whether a quota can count a request of which only some values are
// known. Those that are empty may be anything.
func MayMeet(rule *schema.Rule, r *Request) bool {
	hold := holds
	if len(rule.Quota.Descriptor) > 0 {
		hold = entriesHold
	}
	unknown := func(a schema.Attribute) bool { return r.ValueUnder(rule.Quota, a) == "" }
	for a, patterns := range rule.Quota.Match {
		if !unknown(a) && !hold(schema.Conditions{a: patterns}, r) {
			return false
		}
	}
	may := func(ps schema.Patterns, name string) bool { return name == "" || ps.Matches(name) }
	must := func(ps schema.Patterns, name string) bool { return len(ps) == 0 || name != "" && ps.Matches(name) }
	excepts := func(e schema.Exception) bool {
		return must(e.Callers, r.Caller) && must(e.Procedures, r.Procedure) &&
			!slices.ContainsFunc(e.Match.Attributes(), unknown) && hold(e.Match, r)
	}
	return may(rule.Callers, r.Caller) && may(rule.Procedures, r.Procedure) && !slices.ContainsFunc(rule.Except, excepts)
}

// ValueUnder returns an attribute's value as one quota sees it.
func (r *Request) ValueUnder(q *schema.Quota, a schema.Attribute) string {
	if len(q.Descriptor) > 0 {
		return r.entry(a)
	}
	return r.Value(a)
}

// MayCount reports whether a quota can count some of a bucket's requests.
func MayCount(rule *schema.Rule, key wire.Key) bool {
	byCaller, byProcedure := wire.Names(rule)
	byCaller = byCaller || slices.Contains(rule.Quota.Per, schema.AttributeCaller)
	byProcedure = byProcedure || slices.Contains(rule.Quota.Per, schema.AttributeProcedure)
	return key.Kind.AddsTo(byCaller, byProcedure) && MayMeet(rule, &Request{Caller: key.Caller, Procedure: key.Procedure})
}
