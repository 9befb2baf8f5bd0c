package ratelimitconf

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// matching sends a descriptor, written key=value,key=value, through the gateway's
// mapping to the rules as they read back from the YAML.
func matching(t *testing.T, result Result, mapping descriptor.Mapping, domain, text string) string {
	t.Helper()
	data, err := result.YAML()
	if err != nil {
		t.Fatal(err)
	}
	sets, err := schema.ParseRules("imported", data)
	if err != nil {
		t.Fatalf("%v in\n%s", err, data)
	}
	mapper, err := descriptor.New(mapping)
	if err != nil {
		t.Fatal(err)
	}
	var entries []descriptor.Entry
	for pair := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(pair, "=")
		entries = append(entries, descriptor.Entry{Key: key, Value: value})
	}
	b := mapper.Bucket(domain, entries).Clean()
	var found []string
	for _, set := range sets {
		for _, r := range set.Rules {
			if set.Service == b.Service && r.Matches(b.Caller, b.Procedure) {
				found = append(found, strings.TrimSpace(fmt.Sprintf("%s %.4g %s %s", r.Name, r.Limit, r.Mode, r.Per)))
			}
		}
	}
	return strings.Join(found, "; ")
}

func TestDescriptorsMeetTheirRules(t *testing.T) {
	result, err := Import("testdata/shop.yaml", descriptor.Mapping{})
	if err != nil {
		t.Fatal(err)
	}
	for sent, want := range map[string]string{
		"remote_address=10.1.2.3":            "remote_address 20 enforce procedure",
		"remote_address=10.0.0.66":           "remote_address 20 enforce procedure; remote_address_10.0.0.66 0 enforce",
		"caller=eats,procedure=/geocode?q=1": "eats-geocode 1000 enforce",
		"caller=rides,procedure=/geocode":    "",
		"procedure=/files/a.pdf":             "procedure_/files/* 1.667 shadow",
		"plan=free tier,account=7":           "plan_free_tier.account 5 enforce procedure",
		"plan=free tier":                     "",
		"plan=paid,account=7":                "",
		"export=all":                         "",
	} {
		if got := matching(t, result, descriptor.Mapping{}, "shop", sent); got != want {
			t.Errorf("%s meets %q, want %q", sent, got, want)
		}
	}
	if got := result.Differences(); got != 3 {
		t.Errorf("%d differences, want the unlimited address, the minute and the day: %v", got, result.Findings)
	}
}

// importLines imports descriptors that start on line 3. In them, L10 is a limit of 10 a second.
func importLines(t *testing.T, mapping descriptor.Mapping, lines ...string) (Result, error) {
	t.Helper()
	text := "domain: d\ndescriptors:\n- {" + strings.Join(lines, "}\n- {") + "}\n"
	text = regexp.MustCompile(`L(\d+)`).ReplaceAllString(text, "rate_limit: {unit: second, requests_per_unit: $1}")
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Import(path, mapping)
}

func TestMappingFlagsMoveKeys(t *testing.T) {
	mapping := descriptor.Mapping{ServiceKeys: []string{"cluster"}, CallerKeys: []string{"ip"}, ProcedureKeys: []string{"path"}}
	result, err := importLines(t, mapping, "key: cluster, value: maps, descriptors: [{key: ip, descriptors: [{key: path, value: /a, L10}]}]")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := matching(t, result, mapping, "d", "cluster=maps,ip=::1,path=/a"), "cluster_maps.ip.path_/a 10 enforce caller"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFindings(t *testing.T) {
	const caught = `changed: .*also limited by rule `
	for _, c := range []struct {
		name  string
		lines []string
		rules int
		want  string // matches all the findings, one a line
	}{
		{"exact", []string{"key: a, value: x, L10", "key: a, value: y, L20", "key: b, value: , L5"}, 3, ``},
		{"stricter sibling", []string{"key: a, L10", "key: a, value: x, L5"}, 2, ``},
		{"looser sibling", []string{"key: a, L10", "key: a, value: x, L50"}, 2, `:4: ` + caught + `a \(.*:3\).*`},
		{"sibling with no limit", []string{"key: a, L10", "key: a, value: x"}, 1, `:4: ` + caught + `a .*`},
		{"unlimited sibling", []string{"key: a, L10", "key: a, value: x, rate_limit: {unlimited: true}"}, 1, `:4: note: .*\n.*:4: ` + caught + `a .*`},
		{"sibling in a shared budget", []string{"key: a, value: x*, share_threshold: true, L10", "key: a, value: xy, L5"}, 2, `:4: ` + caught + `.*`},
		{"sibling that led nowhere", []string{"key: a, L10", "key: a, value: x, descriptors: [{key: b, value: y, L0}]"}, 2, `:4: ` + caught + `a .*`},
		{"child under its parent", []string{"key: caller, value: x, L10, descriptors: [{key: b, value: y, L50}]"}, 2, `:3: ` + caught + `caller_x .*`},
		{"separate descriptors", []string{"key: caller, value: x, L10", "key: b, value: y, L50"}, 2, ``},
		{"hidden wildcard", []string{"key: a, value: x*, L10", "key: a, value: xy*, L50"}, 1, `:4: left out: .*never applied.*`},
		{"hour", []string{"key: a, rate_limit: {name: n, unit: hour, requests_per_unit: 36000}"}, 0, `:3: left out: d.a \(n\): 36000 per hour is a quota.*`},
		{"slow", []string{"key: a, rate_limit: {unit: minute, requests_per_unit: 59}"}, 0, `:3: left out: .*least limit.*`},
		{"minute", []string{"key: a, rate_limit: {unit: minute, requests_per_unit: 60}"}, 1, `:3: changed: .*becomes 1 in each second.*`},
		{"replaces", []string{"key: a, rate_limit: {unit: second, requests_per_unit: 9, replaces: [{name: n}]}"}, 1, `:3: changed: .*no longer replaces n.*`},
		{"quota_mode", []string{"key: a, quota_mode: true, L10"}, 0, `:3: left out: .*quota_mode.*`},
		{"open in the middle", []string{"key: a, descriptors: [{key: b, value: y, L10}]"}, 0, `:3: left out: .*--caller-key a.*`},
		{"two open keys", []string{"key: a, descriptors: [{key: b, L10}]"}, 1, `:3: changed: .*starts a=\*.*`},
		{"each pair", []string{"key: caller, descriptors: [{key: procedure, L10}]"}, 0, `:3: left out: .*each pair.*`},
		{"each caller", []string{"key: caller, L10"}, 1, `:3: changed: .*"unknown"`},
		{"unclean path", []string{"key: procedure, value: /a/, L10"}, 1, `:3: changed: .*counts /a/ as /a,.*`},
		{"inner star", []string{"key: a, value: x*y, L10"}, 0, `:3: left out: .*\* before its end.*`},
		{"text stays text", []string{`key: "a\nservice: x", L10`}, 0, `:3: left out: (?s).*control.*`},
		{"renamed", []string{"key: a, rate_limit: {name: café, unit: second, requests_per_unit: 9}"}, 1, `:3: note: .*named caf_,.*`},
		{"one name twice", []string{"key: a_b, L10", "key: a, value: b, L10"}, 2, ``},
	} {
		t.Run(c.name, func(t *testing.T) {
			result, err := importLines(t, descriptor.Mapping{}, c.lines...)
			if err != nil {
				t.Fatal(err)
			}
			matching(t, result, descriptor.Mapping{}, "d", "a=x") // the YAML reads back
			var lines []string
			for _, f := range result.Findings {
				lines = append(lines, f.String())
			}
			got := strings.Join(lines, "\n")
			if n := len(result.Services[0].Rules); n != c.rules || !regexp.MustCompile(`^(\S*c\.yaml)?`+c.want+`$`).MatchString(got) {
				t.Errorf("%d rules, want %d; findings:\n%s\nwant: %s", n, c.rules, got, c.want)
			}
		})
	}
}

func TestBadInputIsRefusedWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"key: a, L1":                         "duplicate descriptor",
		"value: x":                           "key is missing",
		"key: b, shadowmod: true":            `did you mean "shadow_mode"`,
		"key: b, share_threshold: true":      "ends in *",
		"key: b, L010":                       "whole number",
		"key: b, L4294967296":                "whole number",
		"key: b, rate_limit: {unit: second}": "requests_per_unit is missing",
		"key: b, rate_limit: {unit: fortnight, requests_per_unit: 1}": "unknown value",
		"key: b, rate_limit: {unit: second, unlimited: true}":         "has no unit",
	} {
		_, err := importLines(t, descriptor.Mapping{}, "key: a", line)
		if err == nil || !strings.Contains(err.Error(), "c.yaml:4: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 4", line, err, want)
		}
	}
}
