package ruleops

import (
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/output"
)

// Amount says how much a rule allows at a time: 50/s, or quota 10/min.
func Amount(r *schema.Rule, now time.Time) string {
	if r.Quota != nil {
		return "quota " + r.Quota.String()
	}
	return output.Rate(r.LimitAt(now))
}

// Per names what has the whole of a rule's amount to itself, or is empty.
func Per(r *schema.Rule) string {
	if r.Quota == nil {
		return string(r.Per)
	}
	return join(r.Quota.Per, ",")
}

// Conditions puts a quota's match in brackets, or is empty. list spells each list
// of patterns, and may shorten it.
func Conditions(c schema.Conditions, list func([]schema.Pattern) string) string {
	return Exceptions([]schema.Exception{{Match: c}}, list)
}

// Exceptions is Conditions for each of a rule's exceptions.
func Exceptions(exceptions []schema.Exception, list func([]schema.Pattern) string) (text string) {
	for _, e := range exceptions {
		var parts []string
		add := func(name string, patterns schema.Patterns) {
			if len(patterns) > 0 {
				parts = append(parts, name+" "+list(patterns))
			}
		}
		add("callers", e.Callers)
		add("procedures", e.Procedures)
		for _, a := range e.Match.Attributes() {
			add(string(a), e.Match[a])
		}
		if len(parts) > 0 {
			text += "(" + strings.Join(parts, " and ") + ")"
		}
	}
	return text
}

// EveryPattern spells a whole list, for Conditions and Exceptions.
func EveryPattern(patterns []schema.Pattern) string { return join(patterns, ", ") }
