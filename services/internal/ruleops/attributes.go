package ruleops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

// A Given is the value of an attribute, as a person typed it.
type Given struct {
	// Name is empty for a lone value.
	Name, Value string
}

// ParseGiven reads NAME=VALUE, or a lone value, which may end in the padding of base64.
func ParseGiven(text string) Given {
	if !strings.Contains(strings.TrimRight(text, "="), "=") {
		return Given{Value: text}
	}
	name, value, _ := strings.Cut(text, "=")
	return Given{strings.TrimSpace(name), value}
}

// lookedAt returns the attributes that the quotas among rules look at.
func lookedAt(rules []schema.Rule) []schema.Attribute {
	list := []schema.Attribute{schema.AttributeCaller, schema.AttributeProcedure}
	for i := range rules {
		if rules[i].Quota != nil {
			list = append(append(list, match.Needs(&rules[i])...), rules[i].Quota.Descriptor.Attributes()...)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// among finds the attribute that g names. Failing an exact name, it takes one in
// another letter case, or without header. or query. before it.
func (g Given) among(known []schema.Attribute) (schema.Attribute, bool) {
	name := schema.Attribute(g.Name).Name()
	i := slices.IndexFunc(known, func(a schema.Attribute) bool { return a.Name() == name })
	for _, prefix := range []string{"", "header.", "query."} {
		if i < 0 {
			i = slices.IndexFunc(known, func(a schema.Attribute) bool { return strings.EqualFold(a.Name(), prefix+name) })
		}
	}
	if i < 0 {
		return "", false
	}
	return known[i], true
}

// requestOf leaves out the attributes that no quota looks at.
func requestOf(rules []schema.Rule, caller, procedure string, given []Given) match.Request {
	r, known := match.Request{Caller: caller, Procedure: procedure, Attributes: map[string]string{}}, lookedAt(rules)
	for _, g := range given {
		if a, ok := g.among(known); ok {
			set(&r, a, g.Value)
		}
	}
	return r
}

func set(r *match.Request, a schema.Attribute, value string) {
	switch schema.Attribute(a.Name()) {
	case schema.AttributeCaller:
		r.Caller = value
	case schema.AttributeProcedure:
		r.Procedure = value
	default:
		r.Attributes[a.Name()] = value
	}
}

func lacking(r *match.Request, needed []schema.Attribute) []schema.Attribute {
	return slices.DeleteFunc(slices.Clone(needed), func(a schema.Attribute) bool { return r.Value(a) != "" })
}

// NotOfHTTP has a sentence for each quota that looks at something no HTTP request has.
func NotOfHTTP(sets []schema.RuleSet) (notes []string) {
	for _, set := range sets {
		for i, r := range set.Rules {
			if r.Quota == nil {
				continue
			}
			if others := slices.DeleteFunc(match.Needs(&set.Rules[i]), schema.Attribute.OfHTTP); len(others) > 0 {
				notes = append(notes, fmt.Sprintf("%s %s: HTTP requests never have %s; only Envoy's descriptors and Go programs can give that. For a header, write header.<name>.",
					set.Service, r.Name, join(others, " or ")))
			}
		}
	}
	return notes
}

func join[T ~string](names []T, separator string) string {
	var parts []string
	for _, name := range names {
		parts = append(parts, string(name))
	}
	return strings.Join(parts, separator)
}
