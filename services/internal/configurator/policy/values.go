package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
)

// readWord leaves into as it is unless n is one of the known words.
func readWord[T ~string](n yamlfile.Node, into *T, known ...T) bool {
	word := yamlfile.Word(n, known...)
	*into = cmp.Or(word, *into)
	return word != ""
}

func readDuration(n yamlfile.Node, into *time.Duration, least, most time.Duration) {
	switch d, ok := n.Duration(); {
	case !ok:
	case d < least || d > most:
		n.Problemf("out of range; want %s to %s", days(least), days(most))
	default:
		*into = d
	}
}

func days(d time.Duration) string { return fmt.Sprintf("%.4gd", float64(d)/float64(day)) }

var shareSyntax = regexp.MustCompile(`^\+?(\d*\.?\d+)\p{Zs}*(%|percent)?$`)

// readShare reads 20% or 0.2.
func readShare(n yamlfile.Node, into *float64, least, most float64) {
	text, ok := n.Text()
	if !ok {
		return
	}
	parts := shareSyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		n.Problemf("%.60q is not a share; write it as 20%% or 12.5%%", text)
		return
	}
	share, _ := strconv.ParseFloat(parts[1], 64) // too large is infinite, and out of range
	if parts[2] != "" {
		share /= 100
	} else if share >= 1 {
		n.Problemf("%.60q could be a percentage or a factor; write it with a %% sign, as in 20%%", text)
		return
	}
	if share < least || share > most {
		n.Problemf("%.60q is out of range; want %s to %s", text, percent(least), percent(most))
		return
	}
	*into = share
}

func percent(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }

func readLimit(n yamlfile.Node, into *float64) {
	switch limit, ok := n.Limit(); {
	case !ok:
	case limit == 0:
		n.Problemf("want at least 1 a second; to block traffic, write a rule with limit: 0")
	case n.Check(checkAsRule("service", schema.Rule{Limit: limit})):
		*into = limit
	}
}

func readList(n yamlfile.Node) []yamlfile.Node {
	switch items, ok := n.List(); {
	case ok && len(items) == 0:
		n.Problemf("the list is empty; fill it in, or leave the key out")
	case len(items) > maxNames:
		n.Problemf("%d items are too many; the most is %d", len(items), maxNames)
	default:
		return items
	}
	return nil
}

func readPatterns(n yamlfile.Node, check func(schema.Pattern) error) schema.Patterns {
	return yamlfile.Names(readList(n), check)
}

func checkService(p schema.Pattern) error {
	switch stem := strings.TrimSuffix(string(p), "*"); {
	case stem == "":
		return nil
	case strings.Contains(stem, "*"):
		return fmt.Errorf("%.60q has a * before its end; only a final * is a pattern", p)
	default:
		return checkAsRule(stem, schema.Rule{})
	}
}

func checkCaller(p schema.Pattern) error {
	return checkAsRule("service", schema.Rule{Callers: schema.Patterns{p}})
}

func checkProcedure(p schema.Pattern) error {
	return checkAsRule("service", schema.Rule{Procedures: schema.Patterns{p}})
}

// checkAsRule holds a value to the checks of the rules that it will end up in,
// and returns the bare cause.
func checkAsRule(service string, rule schema.Rule) error {
	rule.Name = "rule"
	set := schema.RuleSet{Service: service, Rules: []schema.Rule{rule}}
	if all, ok := set.Validate().(interface{ Unwrap() []error }); ok {
		return errors.Unwrap(all.Unwrap()[0])
	}
	return nil
}
