package policy

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/configurator/limits"
)

const examples = "../../../../deploy/policies"

func parse(t *testing.T, text string) *Set {
	t.Helper()
	set, err := Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func utc(text string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04", text)
	return t
}

func TestOneLineIsAPolicy(t *testing.T) {
	want := Default()
	want.Name, want.Position = "history", "p.yaml:1"
	if got := parse(t, "service: maps").For("maps"); !reflect.DeepEqual(got, []Policy{want}) {
		t.Errorf("got %+v", got)
	}
}

func TestExamples(t *testing.T) {
	set, err := Load(examples)
	if err != nil {
		t.Fatal(err)
	}
	quota, forecast := Default(), Default()
	quota.Name, quota.Position, quota.Generate, quota.Callers = "partner-quota", examples+"/checkout.yaml:23", []Target{Caller}, schema.Patterns{"partner"}
	quota.Limits.Kind, quota.Limits.Quota = "fixed", 100
	quota.Rollout = Rollout{Soak: 7 * day, Regions: []string{"eu", "us"}, RegionGap: time.Hour, Watch: day}
	forecast.Name, forecast.Position, forecast.Generate, forecast.Scope = "forecast", examples+"/checkout.yaml:1", []Target{Service, Caller}, schema.ScopeRegional
	forecast.Rollout = Rollout{Soak: 7 * day, Approval: true, Regions: []string{"eu", "us"}, RegionGap: day, Watch: day}
	s := &forecast.Limits
	s.Kind, s.Headroom, s.Floor, s.Ceiling = "forecast", 0.3, 10, 50000
	s.Events = []limits.Event{
		{Name: "Black Friday", From: utc("2030-11-29 05:00"), To: utc("2030-12-03 05:00"), Multiplier: 3},
		{Name: "launch", From: utc("2030-03-05 08:00"), To: utc("2030-03-05 14:00"), Rate: 8000},
	}
	if got, want := set.For("checkout"), []Policy{quota, forecast}; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	for service, want := range map[string][]Target{"maps": {Caller}, "maps2": {Service}, "sandbox-a": nil} {
		if got := set.For(service); len(got) != 1 || !slices.Equal(got[0].Generate, want) {
			t.Errorf("%s: got %+v", service, got)
		}
	}
	if got := set.Named(); !slices.Equal(got, []string{"checkout", "maps"}) {
		t.Errorf("named: %v", got)
	}
}

func TestDefaultsLeaveAContractAlone(t *testing.T) {
	p := parse(t, `{service: a, kind: fixed, quota: 500}
---
defaults: {generate: pair, ceiling: 100, events: {from: 2030-01-01T00:00Z, to: 2030-01-02T00:00Z, multiplier: 2}}`).For("a")[0]
	if d := limits.Decide(&p.Limits, utc("2030-01-01 12:00"), nil, nil); d.Setting.Limit != 500 || !p.Covers("", "") || p.Covers("c", "/p") {
		t.Errorf("%+v gives %+v", p, d.Setting)
	}
}

func TestPoliciesDoNotShareTheirEvents(t *testing.T) {
	const event = "{from: 2030-01-01, to: 2030-01-01, rate: %d}"
	set := parse(t, fmt.Sprintf("defaults: {kind: forecast, time_zone: UTC, events: ["+event+", "+event+", "+event+"]}\n---\n"+
		"{service: a, events: "+event+"}\n---\n{service: b, events: "+event+"}", 1, 2, 3, 4, 5))
	if a, b := set.For("a")[0].Limits.Events, set.For("b")[0].Limits.Events; len(a) != 4 || a[3].Rate != 4 || b[3].Rate != 5 {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestSpellings(t *testing.T) {
	want := parse(t, "{service: a, generate: [caller], window: 14d, headroom: 25%, rollout: {soak: 36h, approval: true}}")
	for _, text := range []string{
		"{Service: a, Generate: Callers, Window: 2 weeks, Headroom: 0.25, Rollout: {Soak: 1d12h, Approval: Yes}}",
		"{service: [a], generate: [caller, caller], window: 336H, headroom: 25 %, rollout: {soak: 1.5 days, approval: TRUE}}",
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestLocalTimes(t *testing.T) {
	for _, c := range []struct{ zone, from, to, wantFrom, wantTo string }{
		{"America/New_York", "2030-07-01 12:00", "2030-07-01", "2030-07-01 16:00", "2030-07-02 04:00"},
		{"America/New_York", "2030-11-03 01:30 -05:00", "2030-11-03 02:00", "2030-11-03 06:30", "2030-11-03 07:00"},
		{"America/New_York", "2030-03-10 01:59", "2030-03-10 03:00", "2030-03-10 06:59", "2030-03-10 07:00"},
		{"Pacific/Auckland", "2030-01-01", "2030-01-01T12:00:00Z", "2029-12-31 11:00", "2030-01-01 12:00"},
		// Here midnight is skipped, and later comes twice.
		{"America/Havana", "2024-03-10", "2024-03-10", "2024-03-10 05:00", "2024-03-11 04:00"},
		{"America/Havana", "2024-11-03", "2024-11-03", "2024-11-03 04:00", "2024-11-04 05:00"},
	} {
		text := fmt.Sprintf("{service: a, kind: forecast, time_zone: %s, events: {from: %q, to: %q, multiplier: 2x}}", c.zone, c.from, c.to)
		if e := parse(t, text).For("a")[0].Limits.Events[0]; !e.From.Equal(utc(c.wantFrom)) || !e.To.Equal(utc(c.wantTo)) {
			t.Errorf("%v: got %s to %s", c, e.From, e.To)
		}
	}
}

func TestEachMistakeIsOneProblemOnItsLine(t *testing.T) {
	const (
		fixed    = "kind: fixed\nquota: 5\n"
		forecast = "kind: forecast\ntime_zone: America/New_York\n"
		span     = "from: 2030-01-01, to: 2030-01-02"
	)
	// The mistake is on the last line.
	for text, cause := range map[string]string{
		"hedroom: 5%":                           `did you mean "headroom"`,
		"quota: 5\nkind: fixd":                  `did you mean "fixed"`,
		"callers: a\ngenerate: caler":           `did you mean "caller"`,
		"headroom: 20":                          "a percentage or a factor",
		"headroom: -5%":                         "not a share",
		"headroom: 12,5%":                       "not a share",
		"max_fall: 90%":                         "want 1% to 50%",
		"max_fall: 2%":                          "no limit would ever fall",
		"window: 28":                            "with a unit",
		"window: 1 month":                       "with a unit",
		"window: 2d":                            "want 7d to 91d",
		"window: 999999999w":                    "out of range",
		"min_history: 29d":                      "can never hold",
		"floor: 9\nceiling: 5":                  "above the ceiling",
		"floor: 2/min":                          "below the least limit",
		"ceiling: 0":                            "at least 1",
		"quota: 5":                              "use kind: fixed",
		"name: a b":                             "letters, digits",
		"callers: a*b":                          "a * before its end",
		"callers: []":                           "the list is empty",
		"generate: [none, pair]":                "none cannot stand",
		"generate: service\ncallers: a":         "generates none",
		"generate: caller\nprocedures: /a":      "generates none",
		"shed: fair":                            "each of these rules has one",
		"rollout: {regions: us/a}":              "write us",
		"rollout: {regions: [us, US]}":          "listed twice",
		"rollout: {approval: maybe}":            "unknown value",
		"time_zone: UTC":                        "use kind: forecast",
		"---\nservice: a":                       "p.yaml:1 generates some of the same rules",
		"---\n{service: a, generate: service}":  `also called "history"`,
		"---\n{service: a, generate: none}":     "generate: none",
		"---\nkind: history":                    "service is missing",
		"---\nservice: a*b":                     "a * before its end",
		"---\n{service: b, kind: fixed}":        "quota is missing",
		"---\ndefaults: {}\nfloor: 5":           "beside defaults",
		"---\ndefaults: {}\n---\ndefaults: {}":  "it is at p.yaml:3",
		"---\ndefaults: {callers: a}":           "unknown key",
		"---\ndefaults: {floor: 9, ceiling: 5}": "above the ceiling",
		fixed + "headroom: 5%":                  "would do nothing",
		"kind: forecast\ntime_zone: EST":        "not a time zone",
		"kind: forecast\ntime_zone: Local":      "not a time zone",
		"kind: forecast\nevents: {from: 2030-01-01T00:00Z, to: 2030-01-02, rate: 5}": "in no time zone",
		forecast + "events: {" + span + "}":                                          "either a rate or a multiplier",
		forecast + "events: {" + span + ", rate: 5, multiplier: 2}":                  "either a rate or a multiplier",
		forecast + "events: {" + span + ", multiplier: 0.5}":                         "only add capacity",
		forecast + "events: {" + span + ", multiplier: NaN}":                         "only add capacity",
		forecast + "ceiling: 4\nevents: {" + span + ", rate: 5}":                     "above the ceiling",
		forecast + "events: {from: 2030-01-03, to: 2030-01-02, rate: 5}":             "end after it starts",
		forecast + "events: {from: 2030-01-01, to: 2030-02-01, rate: 5}":             "at most 14d",
		forecast + "events: {from: 01/02/2030, to: 2030-02-01, rate: 5}":             "year first",
		forecast + `events: {from: "2030-03-10 02:30", to: 2030-03-11, rate: 5}`:     "skipped in America/New_York, as the clocks go forward; write 2030-03-10 01:30 or 2030-03-10 03:30",
		forecast + `events: {from: "2030-11-03 01:30", to: 2030-11-04, rate: 5}`:     "write 2030-11-03 01:30 -04:00 for the first or 2030-11-03 01:30 -05:00 for the second",
		"callers: [" + strings.Repeat("a, ", maxNames) + "a]":                        "the most is 256",
	} {
		_, err := Parse("p.yaml", []byte("service: a\n"+text))
		line := 2 + strings.Count(text, "\n")
		if got, _ := errors.AsType[yamlfile.Problems](err); len(got) != 1 || got[0].Line != line || !strings.Contains(got[0].Cause, cause) {
			t.Errorf("%.90q: got %v; want only %q, on line %d", text, err, cause, line)
		}
	}
}

func TestAllProblemsComeTogether(t *testing.T) {
	_, err := Parse("p.yaml", []byte("service: a\nfloor: x\nscope: y\n---\nservice: b\nwindow: z"))
	if got, _ := errors.AsType[yamlfile.Problems](err); len(got) != 3 {
		t.Errorf("got %v", err)
	}
}

func TestTooManyPolicies(t *testing.T) {
	var text strings.Builder
	for i := range maxPolicies + 1 {
		fmt.Fprintf(&text, "---\n{service: a, name: n%d, callers: c%[1]d}\n", i)
	}
	if _, err := Parse("p.yaml", []byte(text.String())); err == nil || !strings.Contains(err.Error(), "p.yaml:66: service: a service has at most 32") {
		t.Errorf("got %v", err)
	}
}

// Whatever is accepted must give a valid rule, and whatever is not must say where.
func FuzzParse(f *testing.F) {
	for _, name := range []string{"fleet", "maps", "checkout"} {
		data, err := os.ReadFile(examples + "/" + name + ".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
		f.Add(append(data, "\n---\ndefaults: {time_zone: UTC}"...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := Parse("p.yaml", data)
		if err != nil {
			if problems, _ := errors.AsType[yamlfile.Problems](err); len(problems) == 0 || problems[0].Line == 0 {
				t.Fatalf("no line: %v", err)
			}
			return
		}
		for _, service := range set.Services() {
			for _, p := range set.For(string(service)) {
				d := limits.Decide(&p.Limits, utc("2030-11-29 00:00"), nil, &limits.Setting{Limit: 5, Usual: 5})
				rule := schema.Rule{Name: p.Name, Callers: p.Callers, Procedures: p.Procedures, Scope: p.Scope, Shed: p.Shed, Limit: d.Setting.Usual}
				if err := (&schema.RuleSet{Service: "a", Rules: []schema.Rule{rule}}).Validate(); err != nil || rule.Limit < 1 {
					t.Fatalf("%+v: %v", rule, err)
				}
			}
		}
	})
}

func TestADaysWorthIsNotTakenForARate(t *testing.T) {
	for _, field := range []string{"floor: 7200/h", "ceiling: 100000/day", "quota: 100000/day\nkind: fixed"} {
		_, err := Parse("p.yaml", []byte("service: maps\n"+field))
		if err == nil || !strings.Contains(err.Error(), "p.yaml:2:") || !strings.Contains(err.Error(), "a second; write it as a quota in a rule file") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
