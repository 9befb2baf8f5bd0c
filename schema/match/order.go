package match

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// Compare orders rules as they are applied: narrow before broad, so that a
// broad rule sees only what the narrow ones let through. Shadow rules come last,
// and see what would be served. A schedule plays no part, so that rules do not
// change places from one hour to the next.
func Compare(a, b schema.Rule) int {
	return cmp.Or(
		cmp.Compare(stage(&a), stage(&b)),
		cmp.Compare(breadth(&a), breadth(&b)),
		cmp.Compare(vagueness(&a), vagueness(&b)),
		cmp.Compare(reach(&a), reach(&b)),
		cmp.Compare(a.Limit, b.Limit),
		strings.Compare(a.Name, b.Name))
}

func stage(r *schema.Rule) int {
	if r.Mode == schema.ModeShadow {
		return 1
	}
	return 0
}

// breadth is 0 for a rule that names caller and procedure, then caller,
// procedure, and 3 for neither.
func breadth(r *schema.Rule) int {
	callers, procedures := wire.Names(r)
	return weigh(!callers, !procedures)
}

// vagueness puts exact names before prefixes. A side that matches everything
// ranks with the prefixes.
func vagueness(r *schema.Rule) int {
	vague := func(ps schema.Patterns) bool { return len(ps) == 0 || slices.ContainsFunc(ps, schema.Pattern.IsPrefix) }
	return weigh(vague(r.Callers), vague(r.Procedures))
}

func weigh(caller, procedure bool) (n int) {
	if caller {
		n += 2
	}
	if procedure {
		n++
	}
	return n
}

func reach(r *schema.Rule) int {
	return slices.Index([]schema.Scope{schema.ScopeZonal, schema.ScopeRegional, schema.ScopeGlobal}, cmp.Or(r.Scope, schema.ScopeGlobal))
}
