package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// A Key names a bucket within its service. Get that of a message's bucket from
// its Key method, and never from its Caller field, which may hold a mark.
type Key struct {
	Caller, Procedure string
	Kind              Kind
}

// Compare orders keys by kind, then caller, then procedure.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), strings.Compare(k.Caller, other.Caller), strings.Compare(k.Procedure, other.Procedure))
}

// A Kind says what a bucket adds to its requests.
//
// A request can go by several names, as with Envoy's descriptors. It is counted
// once in an ordinary bucket, and under each further name in an extra bucket,
// which only the rules for that name see.
type Kind uint8

// The kinds. All but the first are extra.
const (
	Ordinary Kind = iota
	NewBoth
	NewCaller
	// NewPair joins a caller and a procedure that have each been counted.
	NewPair
	NewProcedure
)

// IsExtra reports whether the bucket repeats requests that another bucket has,
// and so must stay out of a service's sum.
func (k Key) IsExtra() bool { return k.Kind != Ordinary }

// AddsTo reports whether a bucket of this kind belongs in a sum that is kept
// by caller, by procedure, by both or by neither.
func (k Kind) AddsTo(byCaller, byProcedure bool) bool {
	return k == Ordinary || byCaller && byProcedure ||
		byCaller && (k == NewCaller || k == NewBoth) ||
		byProcedure && (k == NewProcedure || k == NewBoth)
}

// CountedBy reports whether the rule counts the bucket.
func (k Key) CountedBy(r *schema.Rule) bool {
	return r.Matches(k.Caller, k.Procedure) && k.Kind.AddsTo(Names(r))
}

// Names reports whether a rule tells callers apart, and procedures.
func Names(r *schema.Rule) (callers, procedures bool) {
	some := func(ps schema.Patterns) bool { return len(ps) > 0 && !slices.Contains(ps, "*") }
	return r.Per == schema.PerCaller || some(r.Callers), r.Per == schema.PerProcedure || some(r.Procedures)
}

// Messages and stores have no field for the kind, so they write it as a mark
// before the caller. Bucket.Clean keeps the sign out of any request's names.
const markSign = "↳"

var marks = [...]string{
	NewBoth:      markSign + "both:",
	NewCaller:    markSign + "caller:",
	NewPair:      markSign + "pair:",
	NewProcedure: markSign + "procedure:",
}

// MarkedCaller returns the caller as messages and stores write it.
func (k Key) MarkedCaller() string { return marks[k.Kind] + k.Caller }

// ParseKey reads a key from the names in a message or a store.
func ParseKey(markedCaller, procedure string) Key {
	if strings.HasPrefix(markedCaller, markSign) {
		for kind := NewBoth; kind <= NewProcedure; kind++ {
			if caller, ok := strings.CutPrefix(markedCaller, marks[kind]); ok {
				return Key{caller, procedure, kind}
			}
		}
	}
	return Key{Caller: markedCaller, Procedure: procedure}
}

// Key returns the bucket's key.
func (b *BucketReport) Key() Key { return ParseKey(b.Caller, b.Procedure) }

// Key returns the bucket's key.
func (b *BucketTotal) Key() Key { return ParseKey(b.Caller, b.Procedure) }

// Key returns the bucket's key.
func (b *BucketRecord) Key() Key { return ParseKey(b.Caller, b.Procedure) }
