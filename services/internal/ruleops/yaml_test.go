package ruleops

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

func roundTrip(reason string, sets ...schema.RuleSet) error {
	var services []FileService
	for _, set := range sets {
		s := FileService{Service: set.Service}
		for _, r := range set.Rules {
			s.Rules = append(s.Rules, FileRule{r, reason})
		}
		services = append(services, s)
	}
	file, err := YAML([]string{reason}, services...)
	if err != nil {
		return err
	}
	if got, err := schema.ParseRules("rules.yaml", file); err != nil || !reflect.DeepEqual(got, sets) {
		return fmt.Errorf("%+v came back as %+v from:\n%s", sets, got, file)
	}
	return nil
}

func TestEveryFieldComesBack(t *testing.T) {
	sets, err := schema.LoadRules("../../../deploy/rules-reference")
	if err == nil {
		err = roundTrip("why", sets...)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAnyNameReasonLimitAndQuotaComeBack(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"null", "~", "<<", "007", "no", "a, b", "a: b", "#x", "x #y", "!tag", "&a", `"`, `\`, "'", "- a", "---", "{", "日本", "😀"})
	names := rapid.OneOf(awkward, rapid.StringN(1, 20, -1))
	reasons := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"a\n- {name: x, limit: 0}", "a\u2028b: c", "a\u0085b", "a\r---", "\xff"}))
	limits := rapid.OneOf(rapid.Float64Range(1, 1e12), rapid.SampledFrom([]float64{0, 1.125, 100. / 60, 123.456, 1e12}))
	windows := rapid.OneOf(rapid.Int32Range(-3, 120), rapid.Int32Range(1, 366*86400), rapid.SampledFrom([]int32{3600, 7200, 86400, 7 * 86400}))
	rapid.Check(t, func(t *rapid.T) {
		attribute := schema.Attribute("query." + awkward.Draw(t, "attribute"))
		values := schema.Patterns{schema.Pattern(names.Draw(t, "value"))}
		set := schema.RuleSet{Service: "api", Rules: []schema.Rule{{
			Name: "q", Scope: schema.ScopeGlobal, Mode: schema.ModeEnforce, Shed: schema.ShedEqual,
			Except: []schema.Exception{{Callers: values}, {Procedures: values, Match: schema.Conditions{attribute: values}}},
			Quota: &schema.Quota{
				Count: rapid.Int64Range(0, 1e15-1).Draw(t, "count"), Window: schema.Window(windows.Draw(t, "window")),
				Per: []schema.Attribute{attribute, "caller"}, Match: schema.Conditions{attribute: values},
				Counts: rapid.SampledFrom([]schema.Counts{schema.CountsCost, schema.CountsRequests}).Draw(t, "counts"),
			},
		}}}
		if set.Validate() != nil {
			t.Skip("no store would hold it")
		}
		if err := roundTrip("why", set); err != nil {
			t.Fatal(err)
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		limit := limits.Draw(t, "limit")
		set := schema.RuleSet{Service: names.Draw(t, "service"), Rules: []schema.Rule{{
			Name: awkward.Draw(t, "name"), Limit: limit, Scope: schema.ScopeZonal, Mode: schema.ModeShadow, Shed: schema.ShedEqual,
			Callers: schema.Patterns{schema.Pattern(names.Draw(t, "caller"))}, Procedures: schema.Patterns{schema.Pattern(names.Draw(t, "procedure"))},
			Schedule: &schema.Schedule{Start: time.Unix(2e9, 0).UTC(), StepSeconds: rapid.Int64Range(1, 86400).Draw(t, "step"), Limits: []float64{limit}},
		}}}
		if set.Validate() != nil {
			t.Skip("no store would hold it")
		}
		if err := roundTrip(reasons.Draw(t, "reason"), set); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAReasonStandsAboveItsRule(t *testing.T) {
	got, err := YAML(nil, FileService{"maps", []FileRule{{schema.Rule{Name: "eats", Callers: schema.Patterns{"eats"}, Limit: 120.5}, "peak 100/s"}}})
	const want = "service: \"maps\"\nrules:\n  # peak 100/s\n  - name: \"eats\"\n    callers: [\"eats\"]\n    limit: 120.5/s\n"
	if err != nil || string(got) != want {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestALimitIsWrittenInItsPlainestUnit(t *testing.T) {
	for limit, want := range map[float64]string{0: "0/s", 5: "5/s", 1.5: "1.5/s", 1.125: "1.1250/s", 100. / 60: "100/min", 1.23456: "1.23456/s"} {
		if got := rate(limit).Value; got != want {
			t.Errorf("%v is written as %s, want %s", limit, got, want)
		}
	}
}

func TestAFileTooLargeToLoadIsRefused(t *testing.T) {
	_, err := YAML(nil, FileService{"maps", []FileRule{{schema.Rule{Name: "r"}, strings.Repeat("x", 2<<20)}}})
	if err == nil || !strings.Contains(err.Error(), "2 MiB") {
		t.Errorf("got %v", err)
	}
}
