package schema

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

const referenceRules = "../deploy/rules-reference/checkout.yaml"

func withDefaults(r Rule) Rule {
	if r.Scope == "" {
		r.Scope = ScopeGlobal
	}
	if r.Mode == "" {
		r.Mode = ModeEnforce
	}
	if r.Shed == "" {
		r.Shed = ShedEqual
	}
	return r
}

// oneRule makes a file in which the fields start on line 4.
func oneRule(fields ...string) string {
	return "service: maps\nrules:\n  - name: r\n    " + strings.Join(fields, "\n    ") + "\n"
}

func TestEveryFieldIsRead(t *testing.T) {
	want := []RuleSet{
		{Service: "checkout", Rules: []Rule{
			withDefaults(Rule{Name: "storefront-quotes", Callers: Patterns{"storefront"}, Procedures: Patterns{"/quote"}, Limit: 2500}),
			withDefaults(Rule{Name: "each-report-job", Callers: Patterns{"report-*"}, Per: PerCaller, Limit: 50, Scope: ScopeZonal, EnforceIn: Places{"eu"}}),
			withDefaults(Rule{Name: "cart-trial", Procedures: Patterns{"/cart/*"}, Limit: 800, Scope: ScopeRegional, Where: Places{"us", "eu/a"}, Mode: ModeShadow}),
			withDefaults(Rule{Name: "hold-reindex", Callers: Patterns{"reindexer"}, Expires: time.Date(2031, 3, 1, 6, 0, 0, 0, time.UTC)}),
			withDefaults(Rule{Name: "sale-search", Procedures: Patterns{"/search"}, Limit: 1500,
				Schedule: &Schedule{Start: scheduleStart, StepSeconds: 6 * 3600, Limits: []float64{900, 1500, 400}}}),
			withDefaults(Rule{Name: "capacity", Limit: 12000, Shed: ShedFair, Priority: []Tier{{Procedures: Patterns{"/pay"}}, {Callers: Patterns{"storefront"}}}}),
		}},
		{Service: "legacy-checkout", Rules: []Rule{}},
	}
	clean, err := os.ReadFile(referenceRules)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":           string(clean),
		"Windows":         "\ufeff" + strings.ReplaceAll(string(clean), "\n", "\r\n"),
		"empty documents": "---\n---\n" + string(clean) + "---\n# the end\n",
	} {
		if got, err := ParseRules("f.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestSpellingsReadAsMeant(t *testing.T) {
	for fields, want := range map[string]Rule{
		"limit: 1,000":                                 {Limit: 1000},
		"limit: 1_000":                                 {Limit: 1000},
		"limit: 010":                                   {Limit: 10},
		"limit: 60/min":                                {Limit: 1},
		"Limit: 5|SCOPE: Global":                       {Limit: 5},
		"limit: 5|mode: deny":                          {Limit: 5},
		"limit: 5|mode: Allow":                         {Limit: 5, Mode: ModeShadow},
		"limit: 5|callers: eats":                       {Limit: 5, Callers: Patterns{"eats"}},
		"limit: 5|callers: [007, no, 1e3, 'a, b']":     {Limit: 5, Callers: Patterns{"007", "no", "1e3", "a, b"}},
		"limit: 5|enforce-in: US/A|where: us":          {Limit: 5, EnforceIn: Places{"us/a"}, Where: Places{"us"}},
		"limit: 5|enforceIn: us|where: [us/a, eu]":     {Limit: 5, EnforceIn: Places{"us"}, Where: Places{"us/a", "eu"}},
		"limit: 5|per: procedure|shed: fair":           {Limit: 5, Per: PerProcedure, Shed: ShedFair},
		"limit: 5|callers: &c [a]|procedures: *c":      {Limit: 5, Callers: Patterns{"a"}, Procedures: Patterns{"a"}},
		"<<: {limit: 9, scope: zonal}|limit: 5":        {Limit: 5, Scope: ScopeZonal},
		"limit: 5|callers: a*|priority: {callers: ab}": {Limit: 5, Callers: Patterns{"a*"}, Priority: []Tier{{Callers: Patterns{"ab"}}}},
	} {
		want.Name = "r"
		got, err := ParseRules("f.yaml", []byte(oneRule(strings.Split(fields, "|")...)))
		if err != nil || !reflect.DeepEqual(got[0].Rules[0], withDefaults(want)) {
			t.Errorf("%s: got %+v, %v", fields, got, err)
		}
	}
}

func TestEachMistakeHasItsLineAndCause(t *testing.T) {
	many := func(n int, format string) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, format, i)
		}
		return b.String()
	}
	for _, c := range []struct{ text, want string }{
		{oneRule("limt: 5"), `f.yaml:4: unknown key "limt"; did you mean "limit"?`},
		{oneRule("limit: 5", "caller: a"), `f.yaml:5: unknown key "caller"; did you mean "callers"?`},
		{oneRule("limit: 5", "burst: 9"), `f.yaml:5: unknown key "burst"; want one of: name, callers`},
		{oneRule("limit: 5", "Limit: 6"), "f.yaml:5: limit is given twice, here and on line 4"},
		{oneRule("limit: 2/min"), "f.yaml:4: limit: 0.0333 a second is below the least limit of 1 a second"},
		{oneRule("limit: .nan"), `f.yaml:4: limit: ".nan" is not a rate`},
		{oneRule("limit: .inf"), `f.yaml:4: limit: ".inf" is not a rate`},
		{oneRule("limit: 1e13"), "f.yaml:4: limit: 1e+13 is out of range"},
		{oneRule("limit:"), "f.yaml:4: limit: the value is missing"},
		{oneRule("scope: zonal"), "f.yaml:3: limit is missing"},
		{oneRule("limit: 5", "scope: globl"), `f.yaml:5: scope: unknown value "globl"; did you mean "global"?`},
		{oneRule("limit: 5", "callers: []"), "f.yaml:5: callers: the list is empty"},
		{oneRule("limit: 5", "callers:"), "f.yaml:5: callers: the value is missing"},
		{oneRule("limit: 5", "callers: eats, rides"), `f.yaml:5: callers: "eats, rides" reads as one name`},
		{oneRule("limit: 5", "callers: [“eats”]"), "is in curly quotes"},
		{oneRule("limit: 5", "callers: [!eats x]"), "is a YAML tag"},
		{oneRule("limit: 5", "callers:", "  - a", `  - "b\e[2J"`), `f.yaml:7: callers: "b\x1b[2J" holds a control`},
		{oneRule("limit: 5", "callers: "+strings.Repeat("a", 129)), "is 129 bytes long; the most is 128"},
		{oneRule("limit: 5", "callers: ["+many(257, "c%d,")+"]"), "f.yaml:5: callers: 257 names are too many; the most is 256"},
		{oneRule("limit: 5", "procedures: /users/*/orders"), "has a * before its end"},
		{oneRule("limit: 5", "where: us.east"), `f.yaml:5: where: "us.east" is not a region`},
		{oneRule("limit: 5", "expires: 01/02/2030"), `f.yaml:5: expires: "01/02/2030" may be 2030-02-01 or 2030-01-02`},
		{oneRule("limit: 5", "expires: 0001-01-01"), "f.yaml:5: expires: the year 1 is out of range"},
		{oneRule("limit: 5", "per: caller", "shed: fair"), "f.yaml:6: shed: fair divides a budget among callers"},
		{oneRule("limit: 5", "per: caller", "priority: [{callers: a}]"), "f.yaml:6: priority: tiers divide one shared budget"},
		{oneRule("limit: 5", "mode: shadow", "enforce_in: us"), "f.yaml:6: enforce_in: a shadow rule is enforced nowhere"},
		{oneRule("limit: 5", "where: us/a", "enforce_in: us/b"), `f.yaml:6: enforce_in: "us/b" is outside where`},
		{oneRule("limit: 5", "priority: [{}]"), "f.yaml:5: priority: a tier needs callers or procedures"},
		{oneRule("limit: 5", "callers: a", "priority: [{callers: b}]"), "f.yaml:6: priority: tier 1 matches nothing"},
		{oneRule("limit: 5", "callers: [*]"), "f.yaml:5: not valid YAML"},
		{oneRule("limit: 5", "callers: *-batch"), "put quotes around a name that starts with *"},
		{oneRule("limit: 5") + "  - name: s\n   limit: 6\n", "f.yaml:6: not valid YAML"},
		{oneRule("limit: 5") + "\tscope: zonal\n", "f.yaml:5: not valid YAML: found a tab character that violates indentation; indent with spaces"},
		{oneRule("limit: 5", "callers: caf\xe9", "mode: shadow"), "f.yaml:5: not valid YAML"},
		{oneRule("limit: 5") + "  - {name: r, limit: 6}\n", `f.yaml:5: name: duplicate rule name "r", first used at f.yaml:3`},
		{"service: maps\nrules: [{name: né, limit: 5}]", "must be ASCII, because it is sent in the Grl-Rule header"},
		{"service: maps\nrules: [{name: \"a\\r\\nb\", limit: 5}]", "holds a control"},
		{"service: maps\nrules:\n" + many(1001, "- {name: r%d, limit: 5}\n"), "f.yaml:1003: rules: a service has at most 1000 rules"},
		{"service: map*\nrules: []", "f.yaml:1: service: \"map*\" is a pattern"},
		{"service: maps\nrules:\n", "f.yaml:2: rules: the value is missing"},
		{"service: maps\n", "f.yaml:1: rules is missing"},
		{"- service: maps\n", "f.yaml:1: want key: value pairs (service, rules), found a list"},
		{"# note:\u00a0x\nservice: [", "f.yaml:2: not valid YAML: did not find"},
		{"service:\u00a0maps\nrules: []\n", "f.yaml:1: not valid YAML: a no-break space follows the colon"},
		{"```yaml\nservice: maps\nrules: []\n```\n", "remove the Markdown fences"},
		{"", "f.yaml:1: the file is empty"},
		{"# soon\n", "f.yaml:1: the file is empty"},
	} {
		sets, err := ParseRules("f.yaml", []byte(c.text))
		problems, _ := errors.AsType[yamlfile.Problems](err)
		if sets != nil || len(problems) != 1 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.200s\ngot:  %v\nwant: %s", c.text, err, c.want)
		}
	}
}

func writeRuleFiles(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o750), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFolderMergesServices(t *testing.T) {
	writeRuleFiles(t, map[string]string{
		"b.yml":       "service: maps\nrules: [{name: second, limit: 2}]",
		"a.yaml":      "service: maps\nrules: [{name: first, limit: 1}]",
		"team/c.YAML": "service: eats\nrules: [{name: first, limit: 3}]",
	})
	want := []RuleSet{
		{Service: "eats", Rules: []Rule{withDefaults(Rule{Name: "first", Limit: 3})}},
		{Service: "maps", Rules: []Rule{withDefaults(Rule{Name: "first", Limit: 1}), withDefaults(Rule{Name: "second", Limit: 2})}},
	}
	if got, err := LoadRules("."); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAllProblemsComeTogether(t *testing.T) {
	writeRuleFiles(t, map[string]string{
		"a.yaml": oneRule("limit: -1", "scop: zonal"),
		"b.yaml": oneRule("limit: 5", "mode: shadw"),
		"c.yaml": "service: [",
	})
	want := `a.yaml:4: limit: "-1" is negative
a.yaml:5: unknown key "scop"; did you mean "scope"?
b.yaml:3: name: duplicate rule name "r", first used at a.yaml:3
b.yaml:5: mode: unknown value "shadw"; did you mean "shadow"?
c.yaml:1: not valid YAML: did not find expected node content`
	if _, err := LoadRules("."); err == nil || err.Error() != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestValidate(t *testing.T) {
	for want, rules := range map[string][]Rule{
		`rule "r": limit: NaN is out of range`:         {{Name: "r", Limit: math.NaN()}},
		`rule "r": limit: +Inf is out of range`:        {{Name: "r", Limit: math.Inf(1)}},
		`rule "r": limit: 0.5 a second is below`:       {{Name: "r", Limit: 0.5}},
		`rule "": name: the name is empty`:             {{}},
		`rule "r": name: another rule has the same`:    {{Name: "r"}, {Name: "r"}},
		`rule "r": scope: unknown value "Global"`:      {{Name: "r", Scope: "Global"}},
		`rule "r": where: "US" is not a region`:        {{Name: "r", Where: Places{"US"}}},
		`rule "r": priority: "a*b" has a * before its`: {{Name: "r", Priority: []Tier{{Callers: Patterns{"a*b"}}}}},
		`rule "r": shed: fair divides`:                 {{Name: "r", Per: PerCaller, Shed: ShedFair}},
	} {
		set := RuleSet{Service: "maps", Rules: rules}
		if err := set.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzParseRules holds the file reader and Validate to the same standard.
func FuzzParseRules(f *testing.F) {
	reference, err := os.ReadFile(referenceRules)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(reference)
	f.Add([]byte(oneRule("<<: &base {limit: 1_000/min, where: [us]}", "priority: [{<<: [], callers: &c a*}]", "callers: *c")))
	f.Add([]byte("service: &s [*s]\n? [a]\n: b\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sets, err := ParseRules("f.yaml", data)
		problems, _ := errors.AsType[yamlfile.Problems](err)
		if (len(sets) == 0) == (len(problems) == 0) {
			t.Fatalf("want either rules or problems, got %v and %v", sets, err)
		}
		for _, p := range problems {
			if p.File != "f.yaml" || strings.ContainsAny(p.Cause, "\r\n\x1b") {
				t.Errorf("not fit to print: %q", p)
			}
		}
		for _, set := range sets {
			if err := set.Validate(); err != nil {
				t.Errorf("read a set that is not valid: %v", err)
			}
		}
	})
}
