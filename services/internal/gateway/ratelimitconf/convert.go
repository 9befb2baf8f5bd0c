package ratelimitconf

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// listLen is the most patterns that a rule takes in one list.
const listLen = 256

func (im *importer) convert(e *entry) {
	if len(e.misplaced) > 0 {
		im.report(e, Note, "%s is out of place and does nothing, there or here", strings.Join(e.misplaced, " and "))
	}
	if e.metrics {
		im.report(e, Note, "detailed_metric and value_to_metric change no answer; metrics here go by rule, and grl quota show gives one value's count")
	}
	switch {
	case e.limit == nil && (e.shadow || e.quotaMode):
		im.report(e, Note, "shadow_mode and quota_mode do nothing without a rate_limit beside them, there or here")
	case e.limit == nil:
	case slices.ContainsFunc(e.path(), (*entry).hidden):
		im.report(e, Note, "it needs no rule: it never applied, because a wildcard takes all its values first")
	default:
		r, err := im.quota(e)
		if err != nil {
			im.report(e, LeftOut, "%v", err)
			return
		}
		im.rules[r.service] = append(im.rules[r.service], r)
		im.reportOn(r)
	}
}

// quota returns the rule that counts just what e did.
func (im *importer) quota(e *entry) (*converted, error) {
	path := e.path()
	q := &schema.Quota{Count: e.limit.count, Window: e.limit.window, Match: schema.Conditions{}, Metadata: e.metadata}
	r := &converted{Rule: schema.Rule{Quota: q}, service: e.domain, from: e}
	for _, s := range path {
		q.Descriptor = append(q.Descriptor, s.key)
	}
	for i, a := range q.Descriptor.Attributes() {
		s := path[i]
		if s.value != "" {
			q.Match[a] = schema.Patterns{s.pattern()}
		}
		if !s.exact() && !s.shared && q.Count != schema.Unlimited {
			q.Per = append(q.Per, a)
		}
		for patterns := range slices.Chunk(s.rivals(), listLen) {
			r.Except = append(r.Except, schema.Exception{Match: schema.Conditions{a: patterns}})
		}
	}
	if e.shadow || e.quotaMode || im.Shadow {
		r.Mode = schema.ModeShadow
	}
	if at := slices.IndexFunc(path, func(s *entry) bool { return im.mapper.Role(s.key) == descriptor.Service }); at >= 0 {
		if r.service = path[at].value; !path[at].exact() {
			return nil, errors.New("its service key has no exact value, and a rule belongs to one service")
		}
	}
	r.Name = im.name(r.service, e)
	return r, (&schema.RuleSet{Service: r.service, Rules: []schema.Rule{r.Rule}}).Validate()
}

func (s step) pattern() schema.Pattern { return schema.EntryPattern(s.key, s.value) }

// At each level that service takes the exact value, else the first wildcard that
// matches, else the bare key, and it never turns back. Here every rule that matches
// holds, so a rule excepts the values that its entry would have lost.

// rivals returns the patterns of the siblings that come before e for some value.
func (e *entry) rivals() (patterns schema.Patterns) {
	if e.exact() {
		return nil
	}
	earlier := true
	for _, other := range e.parent.children {
		earlier = earlier && other != e
		if other.key != e.key || other.value == "" {
			continue
		}
		if e.value == "" || other.exact() && schema.Pattern(e.value).Glob(other.value) || earlier && other.wildcard() && overlap(e.value, other.value) {
			patterns = append(patterns, other.pattern())
		}
	}
	return patterns
}

// overlap reports whether some value matches two wildcards. Only their ends can conflict.
func overlap(a, b string) bool {
	head := func(s string) string { return s[:strings.IndexByte(s, '*')] }
	tail := func(s string) string { return s[strings.LastIndexByte(s, '*')+1:] }
	return (strings.HasPrefix(head(a), head(b)) || strings.HasPrefix(head(b), head(a))) &&
		(strings.HasSuffix(tail(a), tail(b)) || strings.HasSuffix(tail(b), tail(a)))
}

// hidden reports whether one rival takes all of e's values.
func (e *entry) hidden() bool {
	return slices.ContainsFunc(e.rivals(), func(p schema.Pattern) bool { return p.Glob(e.sample()) })
}

// sample returns a value that s matches, and that nothing narrower does.
func (s step) sample() string {
	const anything = "\x00" // no rule can hold it
	if s.value == "" {
		return anything
	}
	return strings.ReplaceAll(s.value, "*", anything)
}

func (im *importer) reportOn(r *converted) {
	e := r.from
	if e.limit.name != "" && e.limit.name != r.Name {
		im.report(e, Note, "its rule is named %s, since names are short, unique and plain ASCII", r.Name)
	}
	if e.limit.noCount {
		im.report(e, Note, "with no requests_per_unit it refuses every request, there and here")
	}
	if e.quotaMode {
		im.report(e, Note, "quota_mode became mode: shadow, which counts and never refuses; later versions of that service "+
			"refuse a request once all its quota_mode limits are used up, so remove the mode if this one must hold")
	}
}

// resolveReplaces turns the names of limits, which several may share, into those of rules.
func resolveReplaces(rules []*converted) {
	named := map[[2]string][]*converted{}
	for _, r := range rules {
		name := [2]string{r.from.domain, r.from.limit.name}
		named[name] = append(named[name], r)
	}
	for _, r := range rules {
		for _, name := range r.from.limit.replaces {
			for _, other := range named[[2]string{r.from.domain, name}] {
				r.Quota.Replaces, other.replaced = append(r.Quota.Replaces, other.Name), true
			}
		}
		r.Quota.Replaces = slices.Compact(slices.Sorted(slices.Values(r.Quota.Replaces)))
	}
}

// fold makes room in a service with too many rules. Those that differ only in one exact
// value become one rule, with a list of the values and a count for each.
func fold(rules []*converted) []*converted {
	for position := 0; len(rules) > bounds.MaxRules && position < deepest(rules); position++ {
		open := map[string]*converted{}
		rules = slices.DeleteFunc(rules, func(r *converted) bool {
			if path := r.from.path(); r.Quota == nil || r.replaced || position >= len(path) || !path[position].exact() {
				return false
			}
			a := r.Quota.Descriptor.Attributes()[position]
			rest := r.apartFrom(a)
			first := open[rest]
			if first == nil || len(first.Quota.Match[a]) == listLen {
				open[rest] = r
				return false
			}
			if len(first.Quota.Match[a]) == 1 {
				first.Name, first.Quota.Per = first.Name+"+more", append(first.Quota.Per, a)
			}
			first.Quota.Match[a] = append(first.Quota.Match[a], r.Quota.Match[a]...)
			return true
		})
	}
	return rules
}

func deepest(rules []*converted) (depth int) {
	for _, r := range rules {
		depth = max(depth, len(r.from.path()))
	}
	return depth
}

// apartFrom spells all that a rule does, other than the value that it wants of a.
func (r *converted) apartFrom(a schema.Attribute) string {
	rule, q := r.Rule, *r.Quota
	rule.Name, rule.Quota, q.Match = "", &q, maps.Clone(q.Match)
	delete(q.Match, a)
	text, _ := json.Marshal(rule) // a checked rule cannot fail
	return string(text)
}
