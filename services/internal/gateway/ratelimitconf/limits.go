package ratelimitconf

import (
	"errors"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// makeLimits turns each total for a second into a limit, where that counts the same traffic.
func (im *importer) makeLimits(rules []*converted) {
	for _, r := range rules {
		if q := r.Quota; q.Window != schema.Second || q.Count == schema.Unlimited || len(q.Per) > 0 {
			continue
		}
		limit, err := im.limit(r)
		if err != nil {
			im.report(r.from, Note, "it stays a quota, because %v", err)
			continue
		}
		r.Rule = limit
		im.report(r.from, Note, "it became a limit, which holds within a few percent and tells Envoy no remainder")
	}
}

func (im *importer) limit(r *converted) (schema.Rule, error) {
	limit := schema.Rule{Name: r.Name, Mode: r.Mode, Limit: float64(r.Quota.Count)}
	switch {
	case r.replaced || len(r.Quota.Replaces) > 0 || len(r.Quota.Metadata) > 0:
		return limit, errors.New("a limit has no replaces or metadata")
	case slices.ContainsFunc(r.from.path(), func(s *entry) bool { return !s.exact() }):
		return limit, errors.New("a limit cannot match a wildcard as that service does")
	case slices.ContainsFunc(r.from.path(), func(s *entry) bool { return strings.Contains(s.value, "?") }):
		return limit, errors.New("names do not hold a query string")
	}
	caller, procedure := im.names(r.from)
	if caller != "" {
		limit.Callers = schema.Patterns{schema.Pattern(caller)}
	}
	if procedure != "" {
		limit.Procedures = schema.Patterns{schema.Pattern(procedure)}
	}
	if caller == "" && procedure == "" || (&schema.RuleSet{Service: r.service, Rules: []schema.Rule{limit}}).Validate() != nil {
		return limit, errors.New("a limit cannot name its descriptor")
	}
	// A caller or a procedure alone also covers longer descriptors, and paths are cleaned.
	for _, other := range im.entries {
		if other.limit != nil && other != r.from && other.domain == r.from.domain && limit.Matches(im.names(other)) {
			return limit, errors.New("a limit would also count " + strings.ToValidUTF8(other.String(), "?"))
		}
	}
	return limit, nil
}

// names asks the gateway's own mapping what it makes of a descriptor that e matches.
func (im *importer) names(e *entry) (caller, procedure string) {
	if names, known := im.sampleNames[e]; known {
		return names.Caller, names.Procedure
	}
	var entries []schema.Entry
	for _, s := range e.path() {
		entries = append(entries, schema.Entry{Key: s.key, Value: s.sample()})
	}
	caller, procedure = im.mapper.Names(entries, descriptor.Secrets{})
	im.sampleNames[e] = schema.Bucket{Caller: caller, Procedure: procedure}
	return caller, procedure
}
