package console

import (
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

func TestAQuotaIsNeitherALimitNorABlock(t *testing.T) {
	quota := &schema.Quota{Count: 10, Window: schema.Minute, Per: []schema.Attribute{"address"}}
	doc := rulestore.Document{Rules: []rulestore.Entry{
		{Rule: schema.Rule{Name: "cap", Limit: 50, Except: []schema.Exception{{Callers: schema.Patterns{"monitor"}}}}},
		{Rule: schema.Rule{Name: "idle", Quota: quota, Callers: schema.Patterns{"rides"}}},
		{Rule: schema.Rule{Name: "logins", Quota: quota}},
	}}
	bucket := live.Bucket{Key: wire.Key{Caller: "eats", Procedure: "/login"}, Traffic: live.Traffic{Rate: 100, Dropped: 90}, Rules: []live.RuleDrops{{Rule: "logins", Dropped: 90}}}
	s := describe(live.Service{Name: "api", Zones: []live.Zone{{Name: "us/a", Buckets: []live.Bucket{bucket}}}}, doc, time.Now())
	for i, want := range []utilization{{Name: "logins", Quota: "10/min", Refusing: true}, {Name: "cap", Limit: 50, Pressure: 0.2}, {Name: "idle", Quota: "10/min"}} {
		if got := s.rules[i].utilization; got != want {
			t.Errorf("rule %d is %+v, want %+v", i, got, want)
		}
	}
	if s.rules[1].Except != "(callers monitor)" || len(s.limited) != 1 || s.limited[0].Rule != "logins" {
		t.Errorf("got %+v", s)
	}
}
