// Package policy reads the files in which teams say which limits the
// configurator should keep for them.
package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
)

// A Target is what one generated rule covers.
type Target string

// The targets: the whole service, or a rule for each caller, for each
// procedure, or for each caller of each procedure.
const (
	Service   Target = "service"
	Caller    Target = "caller"
	Procedure Target = "procedure"
	Pair      Target = "pair"
)

// NamesCaller reports whether a rule of this target is for one caller.
func (t Target) NamesCaller() bool { return t == Caller || t == Pair }

// NamesProcedure reports whether a rule of this target is for one procedure.
func (t Target) NamesProcedure() bool { return t == Procedure || t == Pair }

// A Policy is one document of a file, with every default filled in.
type Policy struct {
	// Name is unique among the policies of a service.
	Name string
	// Generate is empty for a service that opts out.
	Generate []Target
	// Callers and Procedures say which names get rules. Empty means all.
	Callers, Procedures schema.Patterns
	Scope               schema.Scope
	Shed                schema.Shed
	Limits              limits.Settings
	Rollout             Rollout
	// Position is file:line.
	Position string
}

// A Rollout is how a rule gets from shadow to enforced.
type Rollout struct {
	// Soak is how long a new rule must stay clean in shadow.
	Soak time.Duration
	// Approval makes a rule wait for a person after its soak.
	Approval bool
	// Regions go first, in this order, RegionGap apart.
	Regions   []string
	RegionGap time.Duration
	// Watch is how long after a change drops of ordinary traffic undo it.
	Watch time.Duration
}

// Default returns what a policy has when neither it nor the fleet says otherwise.
func Default() Policy {
	return Policy{
		Generate: []Target{Pair},
		Scope:    schema.ScopeGlobal,
		Shed:     schema.ShedEqual,
		Limits:   limits.Defaults(),
		// A day each, so that they take in the daily peak.
		Rollout: Rollout{Soak: day, RegionGap: time.Hour, Watch: day},
	}
}

// Covers reports whether the policy generates a rule for these names. An empty
// name stands for the sum over all of them.
func (p *Policy) Covers(caller, procedure string) bool {
	return slices.ContainsFunc(p.Generate, func(t Target) bool {
		return t.NamesCaller() == (caller != "") && t.NamesProcedure() == (procedure != "")
	}) && (caller == "" || p.Callers.Matches(caller)) && (procedure == "" || p.Procedures.Matches(procedure))
}

// A Set is all the policies of a fleet.
type Set struct {
	byService map[schema.Pattern][]Policy
}

// For returns the policies that name a service or, if none does, those of the
// longest prefix that matches it. Narrower policies come first, so the first
// that covers a rule owns it.
func (s *Set) For(service string) []Policy {
	if policies, ok := s.byService[schema.Pattern(service)]; ok {
		return slices.Clone(policies)
	}
	for n := len(service); n >= 0; n-- {
		if policies, ok := s.byService[schema.Pattern(service[:n]+"*")]; ok {
			return slices.Clone(policies)
		}
	}
	return nil
}

// Services returns the names and prefixes that have policies, sorted.
func (s *Set) Services() []schema.Pattern { return slices.Sorted(maps.Keys(s.byService)) }

// Named returns the services that are named exactly, sorted.
func (s *Set) Named() (names []string) {
	for _, service := range s.Services() {
		if !service.IsPrefix() {
			names = append(names, string(service))
		}
	}
	return names
}

// Loses reports whether after lacks a policy that before has.
func Loses(before, after *Set) bool {
	for service, policies := range before.byService {
		for _, p := range policies {
			if !slices.ContainsFunc(after.byService[service], func(q Policy) bool { return q.Name == p.Name }) {
				return true
			}
		}
	}
	return false
}
