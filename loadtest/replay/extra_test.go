package replay_test

import (
	"testing"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
)

func TestExtraBucketsMeetTheirOwnRulesAndStayOutOfTheTotals(t *testing.T) {
	var seconds replay.Memory
	for i := range int64(20) {
		seconds = append(seconds, replay.Second{Time: time.Unix(1_700_000_000+i, 0), Counts: []replay.Count{
			{Service: "maps", Caller: "eats", Procedure: "/geocode", Offered: 100},
			{Service: "maps", Caller: "↳procedure:eats", Procedure: "plan=free", Offered: 100},
		}})
	}
	report, err := replay.Run(t.Context(), seconds, []schema.RuleSet{{Service: "maps", Rules: []schema.Rule{
		{Name: "whole", Limit: 150},
		{Name: "free", Procedures: schema.Patterns{"plan=free"}, Limit: 50},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	if report.Offered != 2000 || report.Dropped != 0 || len(report.Rules) != 2 {
		t.Fatalf("%+v", report)
	}
	for _, row := range report.Rules {
		if row.Offered != 2000 || (row.DroppedByRule > 800) != (row.Name == "free") {
			t.Errorf("%+v", row)
		}
	}
}
