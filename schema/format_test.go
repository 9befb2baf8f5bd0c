package schema

import (
	"reflect"
	"testing"
	"time"
)

func TestRuleFileVersion1(t *testing.T) {
	day := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	want := []RuleSet{
		{Service: "maps", Rules: []Rule{
			{Name: "plain", Limit: 1000, Scope: "global", Mode: "enforce", Shed: "equal"},
			{
				Name: "narrow", Callers: Patterns{"eats", "batch-*"}, Procedures: Patterns{"/geocode"}, Limit: 100,
				Scope: "zonal", Mode: "shadow", Per: "caller", Where: Places{"us", "eu/a"}, Expires: day.Add(18 * time.Hour), Shed: "equal",
			},
			{
				Name: "capacity", Limit: 300, Schedule: &Schedule{Start: day, StepSeconds: 3600, Limits: []float64{200, 300}},
				Scope: "regional", Mode: "enforce", EnforceIn: Places{"us"}, Shed: "fair",
				Priority: []Tier{{Callers: Patterns{"dispatch"}, Procedures: Patterns{"/eta"}}},
			},
		}},
		{Service: "retired", Rules: []Rule{}},
	}
	if got, err := LoadRules("testdata/rules.v1.yaml"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRuleFileWithQuotasVersion1(t *testing.T) {
	want := []RuleSet{{Service: "api", Rules: []Rule{
		withDefaults(Rule{Name: "each-caller", Limit: 50, Per: "caller", Except: []Exception{{Callers: Patterns{"big"}}, {Procedures: Patterns{"/healthz"}}}}),
		withDefaults(Rule{
			Name: "logins", Procedures: Patterns{"/login"}, Except: []Exception{{Match: Conditions{"address": {"10.0.0.0/8"}}}},
			Quota: &Quota{Count: 10, Window: 60, Per: []Attribute{"address"}, Match: Conditions{"method": {"POST"}}, Counts: "cost"},
		}),
		withDefaults(Rule{Name: "plan", Quota: &Quota{
			Count: 100000, Window: Month, Per: []Attribute{"header.x-api-key", "key.ip"}, Match: Conditions{"header.x-plan": {"free", "trial*"}}, Counts: "requests",
		}}),
	}}}
	if got, err := LoadRules("testdata/quotas.v1.yaml"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
