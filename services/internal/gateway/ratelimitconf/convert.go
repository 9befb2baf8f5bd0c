package ratelimitconf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

const secondsPerMinute = 60

func (im *importer) convert(e *entry) {
	switch {
	case e.limit == nil && (e.shadow || e.quota):
		im.report(e, Note, "shadow_mode and quota_mode do nothing without a rate_limit beside them, there or here")
	case e.limit == nil:
	case e.limit.unlimited:
		im.report(e, Note, "unlimited needs no rule")
	default:
		if r, err := im.rule(e); err != nil {
			im.report(e, LeftOut, "%v", err)
		} else {
			im.rules[r.sample.Service], im.ruleOf[e] = append(im.rules[r.sample.Service], r), r
			im.reportChanges(r)
		}
	}
	if e.limit != nil && len(e.limit.replaces) > 0 {
		im.report(e, Changed, "it no longer replaces %s: every rule that matches a request holds", strings.Join(e.limit.replaces, ", "))
	}
	if e.metrics {
		im.report(e, Note, "detailed_metric and value_to_metric need no equivalent: grl_requests_total has each caller and procedure")
	}
}

func (im *importer) rule(e *entry) (*converted, error) {
	if im.domains[e.domain].find(e.path) != e {
		return nil, errors.New("it never applied, because an earlier wildcard takes all its values")
	}
	if e.quota {
		return nil, errors.New("quota_mode has no equivalent: here a request is refused as soon as one rule is over its limit")
	}
	rate, err := e.limit.rate()
	if err != nil {
		return nil, err
	}
	b := im.bucket(e.domain, e.path)
	if strings.Contains(b.Service, anything) {
		return nil, errors.New("its service key has no exact value, and a rule belongs to one service")
	}
	if len(im.rules[b.Service]) == bounds.MaxRules {
		return nil, fmt.Errorf("a service has at most %d rules", bounds.MaxRules)
	}
	r := &converted{sample: b, from: e, Rule: schema.Rule{
		Name: im.name(b.Service, e), Callers: pattern(b.Caller), Procedures: pattern(b.Procedure), Limit: rate,
	}}
	if e.shadow {
		r.Mode = schema.ModeShadow
	}
	if r.Per, err = im.split(e, b); err != nil {
		return nil, err
	}
	return r, (&schema.RuleSet{Service: b.Service, Rules: []schema.Rule{r.Rule}}).Validate()
}

// rate returns requests a second.
func (l *limit) rate() (float64, error) {
	switch {
	case l.count == 0 || l.unit == "second":
		return l.count, nil
	case l.unit != "minute":
		return 0, fmt.Errorf("%.0f per %s is a quota, and GRL limits second by second", l.count, l.unit)
	case l.count < secondsPerMinute:
		return 0, fmt.Errorf("%.0f per minute is below the least limit, 1 a second", l.count)
	}
	return l.count / secondsPerMinute, nil
}

// bucket asks the gateway's own mapping what it makes of a sample descriptor.
func (im *importer) bucket(domain string, path []step) schema.Bucket {
	entries := make([]descriptor.Entry, len(path))
	for i, s := range path {
		entries[i] = descriptor.Entry{Key: s.key, Value: s.sample()}
	}
	return im.mapper.Bucket(domain, entries)
}

// pattern matches the names that a sample's name stands for.
func pattern(name string) schema.Patterns {
	stem, _, open := strings.Cut(name, anything)
	switch {
	case stem == "":
		return nil
	case open:
		stem += "*"
	}
	return schema.Patterns{schema.Pattern(stem)}
}

// roles gives the role of each step. Only the first of a role fills it.
func (im *importer) roles(path []step) []descriptor.Role {
	roles := make([]descriptor.Role, len(path))
	for i, s := range path {
		if role := im.mapper.Role(s.key); !slices.Contains(roles, role) {
			roles[i] = role
		}
	}
	return roles
}

// split finds the per that gives each value the budget that it had.
func (im *importer) split(e *entry, b schema.Bucket) (schema.Per, error) {
	var perCaller bool
	var open []step // of the procedure, in its order
	var exactAfterOpen bool
	roles := im.roles(e.path)
	for _, role := range []descriptor.Role{descriptor.Caller, descriptor.Procedure, descriptor.Joined} {
		for i, s := range e.path {
			switch {
			case roles[i] != role:
			case role == descriptor.Caller:
				perCaller = s.open() && !s.shared
			case s.open():
				open = append(open, s)
			case len(open) > 0:
				exactAfterOpen = true
			}
		}
	}
	perProcedure := slices.ContainsFunc(open, func(s step) bool { return !s.shared })
	switch {
	case strings.Count(b.Procedure, anything) != len(open):
		return "", errors.New("its values cannot be told apart: a --route folds them, or the name is too long")
	case exactAfterOpen || (len(open) > 1 && slices.ContainsFunc(open[1:], func(s step) bool { return s.stem() != "" })):
		return "", fmt.Errorf("a pattern can be open only at its end, and %s is not last; --caller-key %[1]s may make it fit", open[0].key)
	case e.limit.count == 0:
		return "", nil
	case perProcedure && slices.ContainsFunc(open, func(s step) bool { return s.shared }):
		return "", errors.New("one part of its procedure shares a budget and another does not")
	case perCaller && perProcedure:
		return "", errors.New("it gives each pair of caller and procedure a budget, and per takes only one of them")
	case perCaller:
		return schema.PerCaller, nil
	case perProcedure:
		return schema.PerProcedure, nil
	}
	return "", nil
}

// reportChanges says what a rule does that its descriptor did not.
func (im *importer) reportChanges(r *converted) {
	e, b := r.from, r.sample
	if e.limit.name != "" && e.limit.name != r.Name {
		im.report(e, Note, "its rule is named %s, since names are short, unique and plain ASCII", r.Name)
	}
	if e.limit.unit == "minute" && r.Limit > 0 {
		im.report(e, Changed, "%.0f per minute becomes %.4g in each second, so a burst that the minute allowed is cut", e.limit.count, r.Limit)
	}
	if strings.HasPrefix(b.Caller, anything) {
		im.report(e, Changed, "it also covers requests that name no caller, as the one caller %q", schema.Unknown)
	}
	if strings.HasPrefix(b.Procedure, anything) {
		im.report(e, Changed, "it also covers descriptors that have no procedure key")
	} else if strings.Count(b.Procedure, anything) > 1 {
		im.report(e, Changed, "it covers every descriptor that starts %s, whatever keys follow", r.Procedures[0])
	}
	if i := slices.Index(im.roles(e.path), descriptor.Procedure); i >= 0 {
		s := e.path[i]
		path := im.bucket(e.domain, []step{s}).Procedure
		folds := func(route string) bool { return strings.HasPrefix(route, s.stem()) }
		switch {
		case strings.HasPrefix(s.value, "/") && path != s.sample():
			im.report(e, Changed, "the gateway counts %s as %s, with every other path that it names so", s.value, pattern(path)[0])
		case s.open() && !s.shared && slices.ContainsFunc(im.routes, folds):
			im.report(e, Changed, "the paths of one --route share a budget")
		}
	}
}
