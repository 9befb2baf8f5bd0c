package match

import (
	"testing"

	"github.com/grl/grl/schema"
)

// parse reads rules as a file gives them, one to a string.
func parse(t *testing.T, rules ...string) []schema.Rule {
	t.Helper()
	text := "service: maps\nrules:\n"
	for _, rule := range rules {
		text += "  - {" + rule + "}\n"
	}
	sets, err := schema.ParseRules("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return sets[0].Rules
}

func TestRulesAreOrderedNarrowToBroadAndShadowsLast(t *testing.T) {
	rules := parse(t,
		"name: both, callers: [a], procedures: [/x], limit: 9",
		`name: both by prefix, callers: ["a*"], procedures: [/x], limit: 8`,
		"name: caller, callers: [a], limit: 7",
		"name: partly enforced, callers: [a], enforce_in: [eu], limit: 8",
		"name: each caller, per: caller, limit: 6",
		"name: procedure, procedures: [/x], limit: 5",
		"name: each procedure, per: procedure, limit: 4",
		"name: zonal, scope: zonal, limit: 4",
		"name: regional, scope: regional, limit: 3",
		"name: lower, limit: 1",
		"name: a, limit: 2",
		`name: b, callers: ["*"], scope: global, limit: 2`,
		"name: narrow shadow, callers: [a], procedures: [/x], mode: shadow, limit: 9",
		"name: broad shadow, mode: shadow, limit: 1")
	for i, a := range rules {
		for _, b := range rules[i+1:] {
			if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
				t.Errorf("%q should go before %q", a.Name, b.Name)
			}
		}
	}
}

func TestRulesAreAlikeIfTheyMakeTheSameGroups(t *testing.T) {
	was := parse(t, "name: r, limit: 10")[0]
	for rule, want := range map[string]bool{
		"limit: 20":               true,
		"limit: 10, mode: shadow": true,
		"limit: 10, enforce_in: [eu], expires: 2030-01-01T00:00:00Z": true,
		"limit: 0":                              false,
		"limit: 10, per: caller":                false,
		"limit: 10, scope: zonal":               false,
		"limit: 10, priority: [{callers: [a]}]": false,
	} {
		if got := Alike(was, parse(t, "name: r, "+rule)[0]); got != want {
			t.Errorf("%s: got %v", rule, got)
		}
	}
}
