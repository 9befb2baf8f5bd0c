package ruletest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestRulesDoWhatTheSampleExpects(t *testing.T) {
	tests, err := Load("testdata/tests.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range tests {
		if r, err := test.Run(t.Context()); err != nil || !r.Passed {
			t.Errorf("%+v, %v", r, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tests[0].Run(ctx); err == nil {
		t.Error("a test that was cut short has a result")
	}
}

// outcome returns all that is said about a test file beside the sample's rules.
func outcome(t *testing.T, text string) string {
	t.Helper()
	rules, err := os.ReadFile("testdata/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for name, data := range map[string]string{"rules.yaml": string(rules), "t.yaml": text} {
		if err := os.WriteFile(filepath.Clean(name), []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tests, err := Load("t.yaml")
	if err != nil {
		return err.Error()
	}
	r, err := tests[0].Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	said := r.Notes
	for _, f := range r.Failures {
		said = append(said, fmt.Sprint(f.Position, ": ", f.Cause, f.Details))
	}
	return strings.Join(said, "\n")
}

func TestFailuresAndMistakesHaveALineAndACause(t *testing.T) {
	entry := func(text string) string {
		return "rules: rules.yaml\nservice: api\ntests:\n- name: a\n  send:\n  - " + text + "\n"
	}
	for text, want := range map[string]string{
		entry("{rate: 200, for: 15s, expect: {admitted: 55/s}}"):                  `^t.yaml:6: admitted: want 55/s, got 50/s\[3000 sent .* by each-caller\]$`,
		entry("{requests: 60, expect: admitted}"):                                 `^t.yaml:6: admitted: want all, got 50\[`,
		entry("{requests: 60, expect: {dropped: 11..20}}"):                        `^t.yaml:6: dropped: want 11..20, got 10\[`,
		entry("{requests: 60, expect: {by: []}}"):                                 `^t.yaml:6: by: want no rule, got each-caller\[`,
		entry("{procedure: /login, attributes: {method: POST}, expect: dropped}"): `dropped: want all, got 0.*logins does not count them, since they have no address`,
		entry("{attributes: {adress: 10.0.0.1}, expect: admitted}"):               `^t.yaml:6: attributes: no quota of api looks at "adress"; did you mean "address"\?$`,
		entry("{attributes: {caller: a}, expect: admitted}"):                      `write caller beside attributes`,
		entry("{caller: a}"):                                              `^t.yaml:4: tests: this test expects nothing`,
		entry("{expcet: admitted}"):                                       `^t.yaml:6: unknown key "expcet"; did you mean "expect"\?$`,
		entry("{expect: {}}"):                                             `nothing is expected`,
		entry("{expect: maybe}"):                                          `unknown value "maybe"`,
		entry("{expect: {admitted: 5/s}}"):                                `expect a count, or give them rate and for`,
		entry("{rate: 5, expect: {admitted: 4..6/s}}"):                    `both ends`,
		entry("{expect: {admitted: 8-12}}"):                               `a range such as 8..12`,
		entry("{expect: {admitted: 1.5}}"):                                `not a whole number`,
		entry("{requests: 60/min, expect: admitted}"):                     `not a whole number`,
		entry("{requests: 5, rate: 5, expect: admitted}"):                 `not both`,
		entry("{rate: 1/h, expect: admitted}"):                            `not one request in 1m`,
		entry("{rate: 1e12, expect: admitted}"):                           `at most 10000000 requests`,
		entry("{zone: eu, expect: admitted}"):                             `want region/zone`,
		strings.Replace(entry("{expect: admitted}"), "api", "Api", 1):     `^t.yaml:2: service: the rules have no service "Api"; did you mean "api"\?$`,
		strings.Replace(entry("{expect: admitted}"), "api", "sale", 1):    `^the rule opening depends on the date`,
		"rules: rules.yaml\ntests: [{name: a, send: {expect: admitted}}]": `service is missing`,
		"rules: rules.yaml\ntests: []":                                    `^t.yaml:2: tests: the list is empty$`,
		"rules: lost\ntests: []":                                          `t.yaml:1: rules: lost: no such file`,
		"rules: .\ntests: []":                                             `keep tests in a folder beside them`,
		"service: api\nrules: []":                                         `^t.yaml:1: this is a rule file`,
	} {
		t.Run("", func(t *testing.T) {
			if got := outcome(t, text); !regexp.MustCompile(want).MatchString(got) {
				t.Errorf("%s\ngives %s\nwant  %s", text, got, want)
			}
		})
	}
}
