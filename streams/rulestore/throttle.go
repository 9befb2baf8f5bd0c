package rulestore

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
)

const maxThrottle = 30 * 24 * time.Hour

// A Throttle is a global limit that ends by itself.
type Throttle struct {
	Service string
	// Caller and Procedure are names or prefixes. Empty means all.
	Caller, Procedure string
	// Limit is in requests a second. Zero blocks.
	Limit float64
	For   time.Duration
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// Name returns the name of the throttle's rule, which depends only on its
// caller and procedure.
func (t Throttle) Name() string {
	caller, procedure := cmp.Or(t.Caller, "*"), cmp.Or(t.Procedure, "*")
	words := notInNames.ReplaceAllString(fmt.Sprintf("throttle %.32s %.32s", caller, procedure), "-")
	// The hash tells apart names that differ only in what the words leave out.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", caller, procedure))
	return fmt.Sprintf("%s-%x", strings.TrimSuffix(words, "-"), sum[:3])
}

// Rule returns the rule of a throttle that begins now.
func (t Throttle) Rule(now time.Time) (schema.Rule, error) {
	if t.For < time.Second || t.For > maxThrottle {
		return schema.Rule{}, refusal{fmt.Errorf("a throttle lasts from a second to 30 days, not %v; put a lasting limit in a rule file", t.For)}
	}
	only := func(name string) schema.Patterns {
		if name == "" || name == "*" {
			return nil
		}
		return schema.Patterns{schema.Pattern(name)}
	}
	rule := canonical(schema.Rule{
		Name: t.Name(), Callers: only(t.Caller), Procedures: only(t.Procedure),
		Limit: t.Limit, Expires: now.Add(t.For).Truncate(time.Millisecond),
	})
	if err := (&schema.RuleSet{Service: t.Service, Rules: []schema.Rule{rule}}).Validate(); err != nil {
		return schema.Rule{}, refusal{err}
	}
	return rule, nil
}

// Throttling returns the document's throttles with rule among them.
func (d Document) Throttling(rule schema.Rule) []schema.Rule {
	return append(d.throttlesBut(rule.Name), rule)
}

// Lifting returns the document's throttles without the one of that name.
func (d Document) Lifting(name string) ([]schema.Rule, error) {
	rest := d.throttlesBut(name)
	if len(rest) == len(d.RulesOf(SourceThrottle)) {
		return nil, refusal{fmt.Errorf("no throttle named %.128q is in force; grl throttle list shows those that are", name)}
	}
	return rest, nil
}

func (d Document) throttlesBut(name string) []schema.Rule {
	return slices.DeleteFunc(d.RulesOf(SourceThrottle), func(r schema.Rule) bool { return r.Name == name })
}

// Current returns the document without the throttles that have ended. Every
// write starts from it, which is how they are cleared away.
func (d Document) Current(now time.Time) Document {
	d.Rules = slices.DeleteFunc(slices.Clone(d.Rules), func(e Entry) bool { return e.Source == SourceThrottle && e.Expired(now) })
	return d
}
