package policy

import (
	"reflect"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
)

func TestVersion1(t *testing.T) {
	set, err := Load("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := Policy{
		Name: "daily", Generate: []Target{"service", "caller", "procedure", "pair"},
		Callers: schema.Patterns{"app-*"}, Procedures: schema.Patterns{"/geocode"}, Scope: "regional", Shed: "fair",
		Limits: limits.Settings{
			Kind: "forecast", Window: 14 * day, MinHistory: 3 * day, Headroom: 0.3, Floor: 10, Ceiling: 50000, MaxFall: 0.2, MinChange: 0.02,
			Events: []limits.Event{
				{Name: "sale", From: utc("2030-01-29 23:00"), To: utc("2030-01-30 23:00"), Multiplier: 3},
				{Name: "launch", From: utc("2030-01-31 09:00"), To: utc("2030-01-31 15:00"), Rate: 8000},
			},
		},
		Rollout:  Rollout{Soak: 2 * day, Approval: true, Regions: []string{"eu", "us"}, RegionGap: 3 * time.Hour, Watch: 12 * time.Hour},
		Position: "testdata/v1.yaml:12",
	}
	if got := set.For("maps"); !reflect.DeepEqual(got, []Policy{want}) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if p := set.For("billing")[0]; p.Limits.Kind != "fixed" || p.Limits.Quota != 100 || !p.Covers("", "") {
		t.Errorf("billing: %+v", p)
	}
	if p := set.For("sandbox-a")[0]; len(p.Generate) > 0 {
		t.Errorf("sandbox-a: %+v", p)
	}
}
