package configurator

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/services/internal/usage"
)

// names are a caller and a procedure. An empty one stands for the sum over all.
type names struct{ caller, procedure string }

// A target is what one generated rule limits.
type target struct {
	names
	scope schema.Scope
}

// ruleName depends on the target alone, so a rule keeps its rollout when its
// policy is renamed or changes kind. Escaping keeps two targets from sharing one.
func (t target) ruleName() string {
	const longest, hashBytes = 128, 12
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "%2F", "/") }
	name := "rlc"
	if t.scope != schema.ScopeGlobal {
		name += "-" + string(t.scope)
	}
	switch {
	case t.caller != "" && t.procedure != "":
		name += ":pair:" + escape(t.caller) + ":" + escape(t.procedure)
	case t.caller != "":
		name += ":caller:" + escape(t.caller)
	case t.procedure != "":
		name += ":procedure:" + escape(t.procedure)
	default:
		name += ":service"
	}
	if len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s@%x", name[:longest-1-2*hashBytes], sum[:hashBytes])
}

func (t target) rule() schema.Rule {
	r := schema.Rule{Name: t.ruleName(), Scope: t.scope, Mode: schema.ModeShadow}
	if t.caller != "" {
		r.Callers = schema.Patterns{schema.Pattern(t.caller)}
	}
	if t.procedure != "" {
		r.Procedures = schema.Patterns{schema.Pattern(t.procedure)}
	}
	return r
}

func targetOf(r *schema.Rule) target {
	t := target{scope: r.Scope}
	if len(r.Callers) > 0 {
		t.caller = string(r.Callers[0])
	}
	if len(r.Procedures) > 0 {
		t.procedure = string(r.Procedures[0])
	}
	return t
}

// nameable is false for names that requests can have and rules cannot, such as a*b.
func (t target) nameable() bool {
	return (&schema.RuleSet{Service: "any", Rules: []schema.Rule{t.rule()}}).Validate() == nil
}

func (n names) overflow() bool {
	return schema.Pattern(n.caller).IsPrefix() || schema.Pattern(n.procedure).IsPrefix()
}

// includes reports whether a pair is part of this sum.
func (n names) includes(pair names) bool {
	return (n.caller == "" || n.caller == pair.caller) && (n.procedure == "" || n.procedure == pair.procedure)
}

// owner returns the policy that a target's rule follows, or nil.
func owner(policies []policy.Policy, t target) *policy.Policy {
	for i := range policies {
		if p := &policies[i]; p.Scope == t.scope && p.Covers(t.caller, t.procedure) {
			return p
		}
	}
	return nil
}

// targets returns what the policies cover, of all that history has seen and all
// that they name themselves.
func targets(policies []policy.Policy, seen catalogue) []target {
	found := map[target]bool{}
	for i := range policies {
		p := &policies[i]
		add := func(n names) {
			if !n.overflow() && p.Covers(n.caller, n.procedure) {
				found[target{n, p.Scope}] = true
			}
		}
		for n := range seen {
			add(n)
		}
		for _, caller := range slices.Concat(p.Callers, schema.Patterns{""}) {
			for _, procedure := range slices.Concat(p.Procedures, schema.Patterns{""}) {
				add(names{string(caller), string(procedure)})
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

// A catalogue has the series that had traffic, by their names.
type catalogue map[names][]usage.Series

// series returns the one series of a global target, or one for each region or zone.
func (c catalogue) series(t target) (series []usage.Series) {
	for _, s := range c[t.names] {
		if scopeOf(s.Place) == t.scope {
			series = append(series, s)
		}
	}
	return series
}

func scopeOf(place schema.Place) schema.Scope {
	switch {
	case place == "":
		return schema.ScopeGlobal
	case strings.Contains(string(place), "/"):
		return schema.ScopeZonal
	}
	return schema.ScopeRegional
}

// regionOrder returns the policy's regions, and then the service's others by name.
func regionOrder(first []string, seen catalogue) []string {
	order := slices.Clone(first)
	for _, s := range seen.series(target{scope: schema.ScopeRegional}) {
		if !slices.Contains(order, string(s.Place)) {
			order = append(order, string(s.Place))
		}
	}
	return order
}
