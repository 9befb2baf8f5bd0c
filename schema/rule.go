package schema

import (
	"slices"
	"time"
)

// A RuleSet is the rules of one service.
type RuleSet struct {
	Service string `json:"service"`
	Rules   []Rule `json:"rules"`
}

// A Rule is a limit on the rate of the buckets that it matches or, if Quota is set,
// a quota. The zero value of each optional field is its default.
type Rule struct {
	Name       string   `json:"name"`
	Callers    Patterns `json:"callers,omitempty"`
	Procedures Patterns `json:"procedures,omitempty"`
	// Except lists traffic that the rule neither counts nor drops.
	Except []Exception `json:"except,omitempty"`
	// Quota, if set, takes the place of Limit, Schedule, Per, Shed and Priority.
	Quota *Quota `json:"quota,omitempty"`
	// Limit is in requests a second. Zero blocks.
	Limit float64 `json:"limit"`
	// Schedule, where it covers the time, takes the place of Limit. Limit is then
	// at least its highest value.
	Schedule *Schedule `json:"schedule,omitempty"`

	Scope Scope `json:"scope,omitempty"`
	Mode  Mode  `json:"mode,omitempty"`
	Per   Per   `json:"per,omitempty"`
	// Where restricts both counting and dropping.
	Where Places `json:"where,omitempty"`
	// EnforceIn restricts dropping; elsewhere the rule is shadow.
	EnforceIn Places    `json:"enforce_in,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Shed      Shed      `json:"shed,omitempty"`
	// Priority lists tiers, most protected first. What no tier matches is shed
	// before them all.
	Priority []Tier `json:"priority,omitempty"`
}

// Scope says over which zones a rule's traffic is summed.
type Scope string

// The scopes. Empty means ScopeGlobal.
const (
	ScopeGlobal   Scope = "global"
	ScopeRegional Scope = "regional"
	ScopeZonal    Scope = "zonal"
)

// Mode says whether a rule drops or only reports.
type Mode string

// The modes. Empty means ModeEnforce.
const (
	ModeEnforce Mode = "enforce"
	ModeShadow  Mode = "shadow"
)

// Per gives each caller or each procedure a budget of its own.
type Per string

// The ways to split a rule. Empty means one shared budget.
const (
	PerCaller    Per = "caller"
	PerProcedure Per = "procedure"
)

// Shed says who loses when a rule is over its limit.
type Shed string

// The ways to shed. Empty means ShedEqual.
const (
	// ShedEqual drops the same share of every caller.
	ShedEqual Shed = "equal"
	// ShedFair drops from the heaviest callers first (max-min fairness).
	ShedFair Shed = "fair"
)

// A Tier is one level of a rule's priority.
type Tier struct {
	Callers    Patterns `json:"callers,omitempty"`
	Procedures Patterns `json:"procedures,omitempty"`
}

// An Exception is traffic that meets all of its fields. Only a quota's has Match.
type Exception struct {
	Callers    Patterns   `json:"callers,omitempty"`
	Procedures Patterns   `json:"procedures,omitempty"`
	Match      Conditions `json:"match,omitempty"`
}

// Matches reports whether the rule covers this caller and procedure. A quota may
// also look at a request's other attributes.
func (r *Rule) Matches(caller, procedure string) bool {
	return r.Callers.Matches(caller) && r.Procedures.Matches(procedure) && !r.Excepts(caller, procedure)
}

// Excepts reports whether these names alone put a request among the rule's exceptions.
func (r *Rule) Excepts(caller, procedure string) bool {
	return slices.ContainsFunc(r.Except, func(e Exception) bool {
		return len(e.Match) == 0 && e.Callers.Matches(caller) && e.Procedures.Matches(procedure)
	})
}

// LimitAt returns the limit in force at a time.
func (r *Rule) LimitAt(now time.Time) float64 {
	if limit, ok := r.Schedule.At(now); ok {
		return limit
	}
	return r.Limit
}

// Expired reports whether the rule has ended by now.
func (r *Rule) Expired(now time.Time) bool {
	return !r.Expires.IsZero() && !now.Before(r.Expires)
}
