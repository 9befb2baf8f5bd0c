package match

import (
	"iter"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// descriptors finds the quotas that have DescriptorKeys. Each is listed under the exact
// values that it wants of one entry or, if it wants none, under its first key.
type descriptors struct {
	rules   map[slot][]int
	digests map[string]bool // the keys that some are listed under by a digest
}

type slot struct {
	length, position int
	key              string
	value            schema.Pattern
}

func (d *descriptors) add(number int, q *schema.Quota) {
	if d.rules == nil {
		d.rules, d.digests = map[slot][]int{}, map[string]bool{}
	}
	starred := func(p schema.Pattern) bool { return strings.Contains(string(p), "*") }
	at, values := 0, schema.Patterns{""}
	for i, a := range q.Descriptor.Attributes() {
		if patterns := q.Match[a]; len(patterns) > 0 && !slices.ContainsFunc(patterns, starred) {
			at, values = i, patterns
		}
	}
	for _, value := range values {
		s := slot{len(q.Descriptor), at, q.Descriptor[at], value}
		d.rules[s] = append(d.rules[s], number)
		d.digests[s.key] = d.digests[s.key] || schema.IsDigest(string(value))
	}
}

// candidates yields, once each, the quotas that may count a descriptor.
func (d *descriptors) candidates(entries []schema.Entry) iter.Seq[int] {
	if len(entries) == 0 || d.rules == nil {
		return slices.Values([]int(nil))
	}
	found := append(make([]int, 0, 8), d.rules[slot{len(entries), 0, entries[0].Key, ""}]...)
	for i, e := range entries {
		found = append(found, d.rules[slot{len(entries), i, e.Key, schema.Pattern(e.Value)}]...)
		if d.digests[e.Key] {
			found = append(found, d.rules[slot{len(entries), i, e.Key, schema.Pattern(schema.Digest(e.Value))}]...)
		}
	}
	slices.Sort(found)
	return slices.Values(slices.Compact(found))
}

func describes(rule *schema.Rule, r *Request) bool {
	excepts := func(e schema.Exception) bool {
		return e.Callers.Matches(r.Caller) && e.Procedures.Matches(r.Procedure) && entriesHold(e.Match, r)
	}
	return slices.EqualFunc(rule.Quota.Descriptor, r.Descriptor, func(key string, e schema.Entry) bool { return key == e.Key }) &&
		rule.Callers.Matches(r.Caller) && rule.Procedures.Matches(r.Procedure) &&
		entriesHold(rule.Quota.Match, r) && !slices.ContainsFunc(rule.Except, excepts)
}

func entriesHold(conditions schema.Conditions, r *Request) bool {
	for a, patterns := range conditions {
		value, digest := r.entry(a), ""
		covers := func(p schema.Pattern) bool {
			if !schema.IsDigest(string(p)) {
				return p.Glob(value)
			}
			if digest == "" {
				digest = schema.Digest(value)
			}
			return string(p) == digest
		}
		if !slices.ContainsFunc(patterns, covers) {
			return false
		}
	}
	return true
}

// entry returns a value as it was sent. A command that asks about one counter gives no
// descriptor, but only the values of its key.
func (r *Request) entry(a schema.Attribute) string {
	key, nth := a.Entry()
	for _, e := range r.Descriptor {
		if e.Key == key {
			if nth--; nth == 0 {
				return e.Value
			}
		}
	}
	if value, given := r.Attributes[string(a)]; given {
		return value
	}
	return r.Value(a)
}
