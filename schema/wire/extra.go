package wire

import (
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// A request can go by several names, as with Envoy's descriptors. It is counted
// once in an ordinary bucket, and under each further name in an extra bucket,
// which only the rules for that name see. The caller of an extra bucket starts
// with a Mark. Bucket.Clean keeps any request from posing as one.

// A Mark says what an extra bucket adds to its request. Ordinary buckets have "".
type Mark string

// The marks.
const (
	NewProcedure Mark = "↳procedure:"
	NewCaller    Mark = "↳caller:"
	NewBoth      Mark = "↳both:"
	// NewPair joins a caller and a procedure that have each been counted.
	NewPair Mark = "↳pair:"

	markSign = "↳"
)

// CutMark splits a bucket's caller into its mark and the caller itself.
func CutMark(caller string) (Mark, string) {
	if strings.HasPrefix(caller, markSign) {
		for _, m := range [...]Mark{NewProcedure, NewCaller, NewBoth, NewPair} {
			if rest, ok := strings.CutPrefix(caller, string(m)); ok {
				return m, rest
			}
		}
	}
	return "", caller
}

// IsExtra reports whether a bucket with this caller repeats requests that
// another bucket has, and so must stay out of a service's sum.
func IsExtra(caller string) bool {
	mark, _ := CutMark(caller)
	return mark != ""
}

// AddsTo reports whether a bucket with this mark belongs in a sum that is kept
// by caller, by procedure, by both or by neither.
func (m Mark) AddsTo(byCaller, byProcedure bool) bool {
	return m == "" || byCaller && byProcedure ||
		byCaller && (m == NewCaller || m == NewBoth) ||
		byProcedure && (m == NewProcedure || m == NewBoth)
}

// Under returns k without its mark, and whether the rule counts it.
func (k Key) Under(r *schema.Rule) (_ Key, counted bool) {
	var mark Mark
	mark, k.Caller = CutMark(k.Caller)
	return k, r.Matches(k.Caller, k.Procedure) && mark.AddsTo(Names(r))
}

// Names reports whether a rule tells callers apart, and procedures.
func Names(r *schema.Rule) (callers, procedures bool) {
	some := func(ps schema.Patterns) bool { return len(ps) > 0 && !slices.Contains(ps, "*") }
	return r.Per == schema.PerCaller || some(r.Callers), r.Per == schema.PerProcedure || some(r.Procedures)
}
