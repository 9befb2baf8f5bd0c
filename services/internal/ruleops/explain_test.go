package ruleops

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

func TestExplainCountsWhatTheControllerDoes(t *testing.T) {
	us := zone("us/a", 8, 3)
	us.Buckets = append(us.Buckets, live.Bucket{Key: wire.Key{Caller: "user-*", Procedure: "/eta"}, Traffic: live.Traffic{Rate: 5000}})
	traffic := live.Service{Name: "maps", Zones: []live.Zone{zone("eu/a", 1, 0), us}}
	for name, c := range map[string]struct {
		rule   schema.Rule
		caller string
		want   map[string]float64
	}{
		"one budget holds the overflow": {schema.Rule{Limit: 10}, "eats", map[string]float64{"global": 5012}},
		"no caller's budget does":       {schema.Rule{Limit: 10, Per: schema.PerCaller}, "", map[string]float64{"global": 12}},
		"one caller's, by region":       {schema.Rule{Limit: 10, Per: schema.PerCaller, Scope: schema.ScopeRegional}, "eats", map[string]float64{"eu": 1, "us": 8}},
		"only where it counts":          {schema.Rule{Limit: 10, Scope: schema.ScopeZonal, Where: schema.Places{"eu"}}, "", map[string]float64{"eu/a": 1}},
	} {
		e := Explain(time.Now(), rulestore.Document{Rules: []rulestore.Entry{{Rule: c.rule}}}, traffic, c.caller, "")
		if got := e.Rules[0].Offered; !maps.Equal(got, c.want) {
			t.Errorf("%s: offered %v, want %v", name, got, c.want)
		}
	}
}

// The console's view outlives a controller, and keeps its last message.
func TestExpiredRatiosAreNoSignOfAController(t *testing.T) {
	doc := rulestore.Document{Rules: []rulestore.Entry{{Rule: schema.Rule{Name: "r", Limit: 100}}}}
	for age, want := range map[time.Duration]bool{time.Second: false, time.Minute: true} {
		z := zone("us/a", 300, 0)
		z.Ratios, z.RatiosAge = &schema.Ratios{TTLMillis: 5000}, age
		warning := Explain(time.Now(), doc, live.Service{Name: "maps", Zones: []live.Zone{z}}, "", "").Warning
		if strings.Contains(warning, "should drop 200/s") != want {
			t.Errorf("ratios of age %v give the warning %q", age, warning)
		}
	}
}
