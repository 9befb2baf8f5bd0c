package ratelimitconf

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// readBack returns the rules of the first service, as they load from the YAML.
func readBack(t *testing.T, result Result) []schema.Rule {
	t.Helper()
	data, err := result.YAML()
	if err != nil {
		t.Fatal(err)
	}
	sets, err := schema.ParseRules("imported", data)
	if err != nil {
		t.Fatalf("%v in\n%s", err, data)
	}
	return sets[0].Rules
}

// meet returns the quotas that count a descriptor, written key=value,key=value, and the last one's counter.
func meet(quotas *match.Quotas, text string) (found string, counter wire.Counter) {
	var r match.Request
	for pair := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(pair, "=")
		r.Descriptor = append(r.Descriptor, schema.Entry{Key: key, Value: value})
	}
	for i := range quotas.Met(&r) {
		found += quotas.Rules[i].Quota.String()
		counter = match.CounterOf("d", &quotas.Rules[i], "us/a", &r, time.Unix(0, 0))
	}
	return found, counter
}

func importText(t *testing.T, options Options, text string) (Result, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	text = regexp.MustCompile(`\bL(\d+)`).ReplaceAllString(text, "rate_limit: {unit: second, requests_per_unit: $1}")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Import(path, options)
}

// importLines imports descriptors that start on line 3. In them, L10 is a limit of 10 a second.
func importLines(t *testing.T, options Options, lines ...string) (Result, error) {
	t.Helper()
	return importText(t, options, "domain: d\ndescriptors:\n- {"+strings.Join(lines, "}\n- {")+"}\n")
}

func quotasOf(t *testing.T, lines ...string) *match.Quotas {
	t.Helper()
	result, err := importLines(t, Options{}, lines...)
	if err != nil || result.Differences() > 0 {
		t.Fatal(err, result.Findings)
	}
	return match.NewQuotas(readBack(t, result))
}

func TestCase29ADescriptorMeetsItsMostSpecificEntryAlone(t *testing.T) {
	long := strings.Repeat("v", 300)
	quotas := quotasOf(t,
		"key: a, L1, descriptors: [{key: b, L2}, {key: b, value: y, L3}]",
		"key: a, value: x, L4",
		"key: a, value: free",
		"key: a, value: all, rate_limit: {unlimited: true}",
		"key: a, value: ' x', L5", "key: a, value: "+long+", L6",
		"key: host, value: '*.shop.example', L7", "key: host, value: /v1/*/export, L8",
		"key: PATH, value: '*/health'", "key: PATH, value: /admin/*, L0",
		"key: api_key, value: s3cret, L9",
		"key: w, rate_limit: {unit: WEEK, requests_per_unit: 010}", "key: m, rate_limit: {unit: month, requests_per_unit: 1e+06}",
		"key: y, rate_limit: {unit: year}", "key: twice, L1, L11",
	)
	for sent, want := range map[string]string{
		"a=1": "1/s", "a=": "1/s", "a=X": "1/s", "a=1,b=1": "2/s", "a=1,b=y": "3/s", "a=x": "4/s", "a= x": "5/s", "a=" + long: "6/s",
		"a=x,b=y": "", "a=free": "", "a=all": "unlimited", "b=y,a=1": "", "a=1,b=y,c=1": "", "a=" + schema.Digest(long): "1/s",
		"host=eu.shop.example": "7/s", "host=EU.SHOP.EXAMPLE": "", "host=/v1/a/b/export": "8/s", "host=/v1/export": "",
		"PATH=/admin/users": "0/s", "PATH=/admin/health": "", "PATH=/admin": "",
		"api_key=s3cret": "9/s", "api_key=" + schema.Digest("s3cret"): "",
		"w=1": "8/7d", "m=1": "1000000/30d", "y=1": "0/365d", "twice=1": "11/s",
	} {
		if got, _ := meet(quotas, sent); got != want {
			t.Errorf("%.40s meets %q, want %q", sent, got, want)
		}
	}
	if text := fmt.Sprint(quotas.Rules); strings.Contains(text, "s3cret") {
		t.Errorf("a secret is in %s", text)
	}
}

func TestEachValueHasItsCountUnlessItIsShared(t *testing.T) {
	quotas := quotasOf(t,
		"key: address, descriptors: [{key: procedure, L1}]",
		"key: f, value: a*, share_threshold: true, descriptors: [{key: f, value: b*, L1}]")
	for pair, shared := range map[[2]string]bool{
		{"address=::1,procedure=/a", "address=::2,procedure=/a"}:  false,
		{"address=::1,procedure=/a", "address=::1,procedure=/a/"}: false,
		{"f=a1,f=b1", "f=a2,f=b1"}:                                true,
		{"f=a1,f=b1", "f=a1,f=b2"}:                                false,
	} {
		found, first := meet(quotas, pair[0])
		if _, second := meet(quotas, pair[1]); found == "" || (first == second) != shared {
			t.Errorf("%q meet %q, and share a counter: want %v", pair, found, shared)
		}
	}
}

func TestThousandsOfOverridesFitInOneService(t *testing.T) {
	lines := []string{"key: user, descriptors: [{key: op, value: read, L1}]"}
	for i := range 3000 {
		lines = append(lines, fmt.Sprintf("key: user, value: u%d, descriptors: [{key: op, value: read, L%d}]", i, 2+i%2))
	}
	quotas := quotasOf(t, lines...)
	_, first := meet(quotas, "user=u0,op=read")
	for sent, want := range map[string]string{"user=u2,op=read": "2/s", "user=u2999,op=read": "3/s", "user=u3000,op=read": "1/s"} {
		if got, counter := meet(quotas, sent); got != want || counter == first {
			t.Errorf("%s meets %q, want %q on a counter of its own", sent, got, want)
		}
	}
}

func TestReplacesNamesEveryRuleOfThatName(t *testing.T) {
	const named = "rate_limit: {name: n, unit: day, requests_per_unit: 1}"
	quotas := quotasOf(t, "key: a, rate_limit: {unlimited: true, replaces: [{name: n}, {name: gone}]}, metadata: {tier: {name: gold}}", "key: b, "+named, "key: c, "+named)
	if q := quotas.Rules[0].Quota; fmt.Sprint(q.Replaces) != "[n n~2]" || string(q.Metadata) != `{"tier":{"name":"gold"}}` {
		t.Errorf("got %q and %s", q.Replaces, q.Metadata)
	}
}

func TestFindings(t *testing.T) {
	limits := Options{Limits: true}
	for _, c := range []struct {
		name    string
		options Options
		lines   []string
		rules   int
		want    string // matches all the findings, one a line
	}{
		{"none", Options{}, []string{"key: a, value: x, L10", "key: a, L20", "key: b, value: , L5"}, 3, ``},
		{"hidden wildcard", Options{}, []string{"key: a, value: x*, L10", "key: a, value: xy*, L50"}, 1, `:4: note: .*never applied.*`},
		{"quota_mode", Options{}, []string{"key: a, quota_mode: true, L10"}, 1, `:3: note: .*became mode: shadow.*`},
		{"out of place", Options{}, []string{"key: a, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}"}, 1, `:3: note: .*shadow_mode is out of place.*`},
		{"no count", Options{}, []string{"key: a, rate_limit: {unit: day}"}, 1, `:3: note: .*refuses every request.*`},
		{"text stays text", Options{}, []string{`key: "a\nservice: x", L10`}, 0, `:3: left out: (?s).*control.*`},
		{"renamed", Options{}, []string{"key: a, rate_limit: {name: café, unit: second, requests_per_unit: 9}"}, 1, `:3: note: .*named caf_,.*`},
		{"one name twice", Options{}, []string{"key: a_b, L10", "key: a, value: b, L10"}, 2, ``},
		{"a total", limits, []string{"key: a, value: x, L10", "key: b, L10"}, 2, `:3: note: .*became a limit.*`},
		{"a wider limit", limits, []string{"key: caller, value: x, L10, descriptors: [{key: b, L50}]"}, 2, `:3: note: .*stays a quota.*also count caller_x.b`},
		{"open service", Options{Mapping: descriptor.Mapping{ServiceKeys: []string{"a"}}}, []string{"key: a, L10"}, 0, `:3: left out: .*service key.*`},
	} {
		t.Run(c.name, func(t *testing.T) {
			result, err := importLines(t, c.options, c.lines...)
			if err != nil {
				t.Fatal(err)
			}
			var lines []string
			for _, f := range result.Findings {
				lines = append(lines, f.String())
			}
			got := strings.Join(lines, "\n")
			if n := len(readBack(t, result)); n != c.rules || !regexp.MustCompile(`^(\S*c\.yaml)?`+c.want+`$`).MatchString(got) {
				t.Errorf("%d rules, want %d; findings:\n%s\nwant: %s", n, c.rules, got, c.want)
			}
		})
	}
}

func TestALimitHasTheNamesThatTheGatewayCounts(t *testing.T) {
	mapping := descriptor.Mapping{ServiceKeys: []string{"cluster"}, CallerKeys: []string{"ip"}, ProcedureKeys: []string{"path"}}
	result, err := importLines(t, Options{Limits: true, Mapping: mapping},
		"key: cluster, value: maps, descriptors: [{key: ip, value: '::1', descriptors: [{key: path, value: /a, descriptors: [{key: token, value: t, L10}]}]}]")
	if err != nil {
		t.Fatal(err)
	}
	r := readBack(t, result)[0]
	if got, want := fmt.Sprintln(result.Services[0].Service, r.Callers, r.Procedures, r.Limit), "maps [::1] [/a|token="+schema.Digest("t")+"] 10\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestConfigsAreFoundWherePeopleKeepThem(t *testing.T) {
	const flow = "{domain: d, descriptors: [{key: a, L1}]}"
	for name, text := range map[string]string{
		"manifests": "kind: Service\n---\nkind: ConfigMap\nmetadata:\n  annotations: {last-applied: '" + flow + "'}\n" +
			"data:\n  start.sh: 'echo ${PORT}: ['\n  limits: |\n    domain: d\n    descriptors:\n    - {key: a, L1}\n",
		"a list":           `{"kind": "List", "items": [{"kind": "ConfigMap", "data": {"c": "domain: d\ndescriptors:\n- {key: a, L1}\n"}}]}`,
		"values":           "replicas: 2\ningress: {domain: example.org}\nlimiter: {enabled: true, domain: d, descriptors: [{key: a, L1}]}\n",
		"a later config":   flow + "\n---\n{domain: d, descriptors: [{key: b, L2}]}\n",
		"beside Envoy's":   "filter: {domain: d, descriptors: [{entries: [{key: k}]}]}\nconfigs: [" + flow + "]\n",
		"saved on Windows": "\ufeffdomain: d\r\ndescriptors:\r\n- {key: a, L1}\r\n",
	} {
		result, err := importText(t, Options{}, text)
		if err != nil || len(result.Services) != 1 || len(readBack(t, result)) != 1 || result.Differences() > 0 {
			t.Errorf("%s: got %+v, %v, want one rule", name, result, err)
		}
	}

	dir := t.TempDir()
	for name, text := range map[string]string{"limits": "domain: d\n", "more.conf": "domain: d\ndescriptors: [{key: a, rate_limit: {unlimited: true}}]", "README": "a: ["} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if result, err := Import(dir, Options{}); err != nil || len(readBack(t, result)) != 1 || len(result.Findings) != 1 {
		t.Errorf("a folder: got %+v, %v, want one rule and a skipped file", result, err)
	}
}

func TestOtherFilesAreNamedForWhatTheyAre(t *testing.T) {
	for text, want := range map[string]string{
		"domain: d\ndescriptors:\n{{- range .Values.limits }}\n- key: a\n{{- end }}\n": "c.yaml:3: this is a template",
		"domain: {{ .Values.domain }}\ndescriptors: []\n":                              "c.yaml:1: this is a template",
		"domain: d\ndescriptors: [{key: a, value: '${TENANT}', L1}]\n":                 "c.yaml:2: value: this is a template",
		"kind: ConfigMap\ndata:\n  c.yaml: |\n    {{ toYaml .Values.config }}\n":       "c.yaml:4: this is a template",
		"kind: BackendTrafficPolicy\nspec: {rateLimit: {type: Global}}\n":              "a policy of Envoy Gateway",
		"kind: EnvoyFilter\nspec: {value: {domain: d}}\n":                              "Envoy's own config",
		"colour: blue\n":    "holds no config",
		"descriptors: []\n": "c.yaml:1: domain is missing",
		"kind: ConfigMap\ndata:\n  c: |\n    domain: d\n    descriptors:\n    - {kye: a}\n": `c.yaml:6: unknown key "kye"`,
	} {
		if _, err := importText(t, Options{}, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestBadInputIsRefusedWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"key: a, L1":                    "duplicate descriptor",
		"value: x":                      "key is missing",
		"key: b, shadowmod: true":       `did you mean "shadow_mode"`,
		"key: b, share_threshold: true": "with a *",
		"key: b, L4294967296":           "whole number",
		"key: b, rate_limit: {unit: day, requests_per_unit: 1.000}":             "whole number",
		"key: b, rate_limit: {unit: fortnight, requests_per_unit: 1}":           "unknown value",
		"key: b, rate_limit: {unit: second, unlimited: true}":                   "has no unit",
		"key: b, rate_limit: {unlimited: true, name: n, replaces: [{name: n}]}": "cannot replace itself",
	} {
		_, err := importLines(t, Options{}, "key: a", line)
		if err == nil || !strings.Contains(err.Error(), "c.yaml:4: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 4", line, err, want)
		}
	}
}

func TestNoConfigBesideAGoodOneIsSkippedInSilence(t *testing.T) {
	const (
		list = "[{key: a, rate_limit: {unit: day, requests_per_unit: 1}}]"
		good = "kind: ConfigMap\ndata: {good: '{domain: g, descriptors: " + list + "}'}\n---\n"
	)
	encoded := base64.StdEncoding.EncodeToString([]byte("domain: d\ndescriptors: " + list))
	for text, want := range map[string]int{ // services, or 0 if it is refused or reported
		"kind: ConfigMap\nbinaryData: {c: " + encoded + ", logo: /9j/4AAQ}":    2,
		"kind: Secret\ndata: {c: " + encoded + "}":                             2,
		"common: &c " + list + "\nlimiter: {domain: d, descriptors: *c}":       2,
		"kind: ConfigMap\ndata: {c: 'descriptors: " + list + "'}":              0,
		"kind: ConfigMap\ndata: {c: '{domian: d, descriptors: " + list + "}'}": 0,
		"kind: ConfigMap\ndata: {c: '{domain: d, descriptor: " + list + "}'}":  0,
		"limiter: {enabled: true, descriptors: " + list + "}":                  0,
	} {
		result, err := importText(t, Options{}, good+text)
		got := len(result.Services)
		if result.Differences() > 0 {
			got = 0
		}
		if got != want {
			t.Errorf("%q: got %+v, %v", text, result.Findings, err)
		}
	}
}
