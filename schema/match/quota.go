package match

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
	"github.com/grl/grl/schema/wire"
)

// A Request is what quotas look at. Its names are as Bucket.Clean returns them,
// and its attributes go by schema.Attribute.Name and are as they were sent.
type Request struct {
	Caller, Procedure string
	Attributes        map[string]string
	// Descriptor is set if the request is one of Envoy's descriptors.
	Descriptor []schema.Entry
}

// Value returns the one spelling of an attribute's value, or "" if it has none.
func (r *Request) Value(a schema.Attribute) string {
	switch schema.Attribute(a.Name()) {
	case schema.AttributeCaller:
		return r.Caller
	case schema.AttributeProcedure:
		return r.Procedure
	default:
		return spell.Attribute(a.Name(), r.Attributes[a.Name()])
	}
}

// Quotas finds the quotas that a request meets. It is safe for concurrent use.
type Quotas struct {
	// Rules are the quotas among those that it was given.
	Rules       []schema.Rule
	sides       sides
	descriptors descriptors
}

// NewQuotas indexes the quotas among rules.
func NewQuotas(rules []schema.Rule) *Quotas {
	q := new(Quotas)
	for _, r := range rules {
		switch {
		case r.Quota == nil:
			continue
		case len(r.Quota.Descriptor) > 0:
			q.descriptors.add(len(q.Rules), r.Quota)
		default:
			q.sides.add(len(q.Rules), &r)
		}
		q.Rules = append(q.Rules, r)
	}
	return q
}

// Met yields the number in Rules of each quota that counts the request. Places and
// expiry are left to the caller.
func (q *Quotas) Met(r *Request) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range q.sides.matching(r.Caller, r.Procedure) {
			if subject(&q.Rules[i], r) && !yield(i) {
				return
			}
		}
		for i := range q.descriptors.candidates(r.Descriptor) {
			if describes(&q.Rules[i], r) && !yield(i) {
				return
			}
		}
	}
}

func subject(rule *schema.Rule, r *Request) bool {
	lacks := func(a schema.Attribute) bool { return r.Value(a) == "" }
	excepts := func(e schema.Exception) bool {
		return e.Callers.Matches(r.Caller) && e.Procedures.Matches(r.Procedure) && holds(e.Match, r)
	}
	return holds(rule.Quota.Match, r) && !slices.ContainsFunc(rule.Quota.Per, lacks) && !slices.ContainsFunc(rule.Except, excepts)
}

func holds(conditions schema.Conditions, r *Request) bool {
	for a, patterns := range conditions {
		value := r.Value(a)
		if value == "" || !slices.ContainsFunc(patterns, func(p schema.Pattern) bool { return covers(a, p, value) }) {
			return false
		}
	}
	return true
}

func covers(a schema.Attribute, p schema.Pattern, value string) bool {
	if schema.IsDigest(string(p)) {
		// Only a caller comes as a digest. Anyone may know one, so it must not pass for the secret.
		return string(p) == schema.Digest(value) || a == schema.AttributeCaller && string(p) == value
	}
	if a == schema.AttributeAddress {
		if within, ok := p.Addresses(); ok {
			own, _ := schema.Pattern(value).Addresses()
			return within.Contains(own.Addr())
		}
	}
	return p.Matches(value)
}

// Needs returns the attributes that a quota looks at, each once and in order.
func Needs(rule *schema.Rule) []schema.Attribute {
	list := slices.Concat(rule.Quota.Per, rule.Quota.Match.Attributes())
	for _, e := range rule.Except {
		list = append(list, e.Match.Attributes()...)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// NamedKeys returns a test of whether some rule spells out a value of a descriptor's key,
// in the procedure that Envoy's entries are joined into.
func NamedKeys(rules []schema.Rule) func(key schema.Attribute) bool {
	named := map[string]bool{}
	for _, procedures := range matchers(rules) {
		for _, p := range procedures {
			for entry := range strings.SplitSeq(string(p), "|") {
				if key, value, found := strings.Cut(entry, "="); found && spellsOut(schema.Pattern(value)) {
					named[key] = true
				}
			}
		}
	}
	named[string(schema.AttributeAddress)] = named[string(schema.AttributeAddress)] || named["remote_address"]
	return func(key schema.Attribute) bool { return named[key.Name()] }
}

// NamesCallers reports whether some rule spells out a caller.
func NamesCallers(rules []schema.Rule) bool {
	for callers := range matchers(rules) {
		if slices.ContainsFunc(callers, spellsOut) {
			return true
		}
	}
	return false
}

func spellsOut(p schema.Pattern) bool { return p != "*" && !schema.IsDigest(string(p)) }

// matchers yields the callers and procedures of each rule, exception and tier.
func matchers(rules []schema.Rule) iter.Seq2[schema.Patterns, schema.Patterns] {
	return func(yield func(callers, procedures schema.Patterns) bool) {
		for _, r := range rules {
			more := yield(r.Callers, r.Procedures)
			for _, e := range r.Except {
				more = more && yield(e.Callers, e.Procedures)
			}
			for _, t := range r.Priority {
				more = more && yield(t.Callers, t.Procedures)
			}
			if !more {
				return
			}
		}
	}
}

// CounterOf returns the counter that a request draws on under a quota. A change to
// the quota's count, mode or matchers keeps it.
func CounterOf(service string, rule *schema.Rule, zone schema.Zone, r *Request, now time.Time) wire.Counter {
	text := make([]byte, 0, 256)
	add := func(s string) { text = append(binary.AppendUvarint(text, uint64(len(s))), s...) }
	place := Place(rule, zone)
	add(service)
	add(rule.Name)
	add(place)
	text = binary.AppendVarint(text, int64(rule.Quota.Window))
	for _, a := range rule.Quota.Per {
		add(a.Name())
		add(r.ValueUnder(rule.Quota, a))
	}
	sum := sha256.Sum256(text)
	start, _ := rule.Quota.Window.Around(now)
	return wire.Counter{Key: wire.QuotaKey(sum[:len(wire.QuotaKey{})]), Window: rule.Quota.Window, Start: start.Unix(), Global: place == ""}
}

// Place returns where a rule sums the traffic of a zone: "" if it is global.
func Place(rule *schema.Rule, zone schema.Zone) string {
	switch rule.Scope {
	case schema.ScopeZonal:
		return string(zone)
	case schema.ScopeRegional:
		return zone.Region()
	default:
		return ""
	}
}
