package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

func (r *rig) report(service string, buckets ...*wire.BucketTotal) {
	must(r.t, bus.Totals.Publish(r.nc, &wire.Totals{
		Version: 1, Stamp: &wire.Stamp{Source: "a", Seq: 1}, Zone: "us/a", Service: service, Shards: ^uint64(0), Clients: 1, Buckets: buckets,
	}))
}

func TestASurgeLeadsToItsCallerAndRule(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.apply("maps", schema.Rule{Name: "eats", Callers: schema.Patterns{"eats"}, Limit: 100}, schema.Rule{Name: "trial", Limit: 10, Mode: schema.ModeShadow})
	r.rulesChanged()
	polltest.Until(t, "the rules", func() bool { return strings.Contains(r.do("/api/shadow", "").Body.String(), "trial") })
	for i := range 1100 {
		r.report(fmt.Sprint("busy-", i), &wire.BucketTotal{Caller: "c", Procedure: "/p", Rate: 9000})
	}
	must(t, bus.Ratios.Publish(r.nc, &schema.Ratios{Version: 1, Service: "maps", Zone: "us/a", TTLMillis: 5000, Ratios: []schema.Ratio{
		{Caller: "eats", Procedure: "/geocode", Drop: 0.75, Rule: "eats", ShadowDrop: 0.125, ShadowRule: "trial"},
	}}))
	r.report("maps", &wire.BucketTotal{Caller: "eats", Procedure: "/geocode", Rate: 400, Offered: 400, Dropped: 300}, &wire.BucketTotal{Caller: "rides", Procedure: "/eta", Rate: 50})

	polltest.Until(t, "maps to lead 1,101 services", func() bool {
		_, all := r.look()
		return len(all) == 1101 && all[0].Name == "maps" && all[0].Tightest.Pressure == 4
	})
	r.want(http.StatusOK, `"dropping":1,"waiting":0,"would_drop":50`, "/api/shadow", "")
	for _, text := range []string{
		`{"service":"maps","caller":"eats","procedure":"/geocode","rule":"eats","shadow":false,"zones":["us/a"],"ratio":0.75,"offered":400,"dropped":300}`,
		`"author":"ana","reason":"load test"`,
		`"offered":450,"admitted":150}`,
		`"offered":400,"admitted":100,"limit":100}`,
	} {
		r.want(http.StatusOK, text, "/api/service?service=maps", "")
	}

	r.server.Stop()
	polltest.Until(t, "a warning", func() bool { return len(read[frame](r, "/api/services").Warnings) == 1 })
	r.want(http.StatusOK, "load test", "/api/service?service=maps", "")
}

func TestARuleIsMeasuredInItsBusiestBudget(t *testing.T) {
	bucket := func(caller string, rate float64) live.Bucket {
		return live.Bucket{Key: wire.ParseKey(caller, "/p"), Traffic: live.Traffic{Rate: rate}}
	}
	heard := live.Service{Zones: []live.Zone{
		{Name: "eu/a", Buckets: []live.Bucket{bucket("eats", 50)}},
		{Name: "us/a", Buckets: []live.Bucket{bucket("eats", 10), bucket("rides", 30), bucket("↳caller:alias", 7)}},
		{Name: "us/b", Buckets: []live.Bucket{bucket("rides", 35)}},
	}}
	for want, rule := range map[string]schema.Rule{
		"125 ":        {},
		"75 us":       {Scope: schema.ScopeRegional},
		"50 eu/a":     {Scope: schema.ScopeZonal},
		"65 rides":    {Per: schema.PerCaller},
		"65 rides us": {Per: schema.PerCaller, Scope: schema.ScopeRegional},
		"10 ":         {Callers: schema.Patterns{"ea*"}, Where: schema.Places{"us"}},
		"7 ":          {Callers: schema.Patterns{"alias"}},
	} {
		rule.Limit = 10
		r := describe(heard, rulestore.Document{Rules: []rulestore.Entry{{Rule: rule}}}, time.Now()).rules[0]
		if got := fmt.Sprint(r.Offered, " ", r.Budget); got != want {
			t.Errorf("%+v: %q, want %q", rule, got, want)
		}
	}
}

func TestAnOverflowBucketIsNotOneCaller(t *testing.T) {
	heard := live.Service{Zones: []live.Zone{{Name: "us/a", Buckets: []live.Bucket{
		{Key: wire.Key{Caller: "eats", Procedure: "/p"}, Traffic: live.Traffic{Rate: 8}},
		{Key: wire.Key{Caller: "user-*", Procedure: "/p"}, Traffic: live.Traffic{Rate: 5000}},
	}}}}
	rules := describe(heard, rulestore.Document{Rules: []rulestore.Entry{
		{Rule: schema.Rule{Name: "each", Per: schema.PerCaller, Limit: 10}},
		{Rule: schema.Rule{Name: "total", Limit: 10_000}},
	}}, time.Now()).rules
	if each, total := rules[0], rules[1]; each.Budget != "eats" || each.Pressure != 0.8 || total.Offered != 5008 {
		t.Errorf("rules = %+v, want eats at 80%% of its own limit, and 5008/s in all", rules)
	}
}

func TestSilenceIsStaleAndLeavesAGap(t *testing.T) {
	start, rs := time.Unix(1000, 0), recent{}
	for second := range 40 {
		age := time.Duration(0)
		if second >= 2 && second < 39 {
			age = 9 * time.Second
		}
		heard := live.Service{Name: "maps", Zones: []live.Zone{{TotalsAge: age, Traffic: live.Traffic{Rate: 5}}}}
		s := describe(heard, rulestore.Document{}, start)
		if s.Stale != (age > 0) || s.Age != age.Seconds() {
			t.Fatalf("totals of age %v: %+v", age, s)
		}
		rs.record([]service{s}, start.Add(time.Duration(second)*time.Second))
	}
	var got []string
	for _, p := range rs.chart(seriesKey{service: "maps"}, start.Add(50*time.Second)) {
		got = append(got, fmt.Sprint(p.Time, p.Offered != nil))
	}
	if want := []string{"1000 true", "1001 true", "1002 false", "1038 false", "1039 true", "1040 false", "1049 false"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	rs.record(nil, start.Add(time.Hour))
	if len(rs) != 0 {
		t.Errorf("%d series outlived their service", len(rs))
	}
}

// anHourOf is a history in which each caller sent maps 10 requests a second, and lost one.
func anHourOf(t *testing.T, callers ...string) *store.Store {
	past, err := store.Open(t.TempDir(), store.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, past.Close()) })
	for _, caller := range callers {
		_, err := past.Import(context.Background(), store.Trace{
			Bucket: schema.Bucket{Service: "maps", Caller: caller, Procedure: "/p"}, Zone: "us/a", Interval: time.Hour,
			Samples: []store.Sample{{Time: time.Now().AddDate(0, 0, -20).Truncate(time.Hour), Offered: 36_000, Dropped: 3600}},
		})
		must(t, err)
	}
	return past
}

func TestHistorySumsWhatARuleMatchesAndKeepsItsLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.apply("maps", schema.Rule{Name: "eats", Callers: schema.Patterns{"eats*"}, Limit: 100})
	r.apply("maps", schema.Rule{Name: "eats", Callers: schema.Patterns{"eats*"}, Limit: 70})
	const path = "/api/history?service=maps&hours=672"
	r.want(http.StatusOK, "no history is running", path, "")

	stop, err := historyapi.Serve(r.nc, anHourOf(t, "eats", "eats-batch", "rides"), func(string, error) {})
	must(t, err)
	defer stop()

	r.want(http.StatusOK, `"offered":20,"admitted":18,"peak":20,"limit_now":70}`, path, "")
	r.want(http.StatusOK, `"offered":30,"admitted":27,"peak":30}`, path+"&rule=*", "")
	page := read[historyPage](r, path)
	if len(page.Changes) != 2 || page.Changes[0].Limit != 70 || page.Changes[1].Limit != 100 || *page.Points[len(page.Points)-1].Limit != 70 {
		t.Errorf("changes %+v", page.Changes)
	}
}

type unlistable struct{ usage.History }

func (unlistable) List(context.Context, string, time.Time, time.Time) ([]usage.Series, error) {
	return nil, errors.New("too many names")
}

func TestHistoryOfARuleForAllTrafficListsNoNames(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.apply("maps", schema.Rule{Name: "capacity", Limit: 100})
	stop, err := historyapi.Serve(r.nc, unlistable{anHourOf(t, "eats")}, func(string, error) {})
	must(t, err)
	defer stop()

	r.want(http.StatusOK, `"offered":10,"admitted":9,"peak":10,"limit_now":100}`, "/api/history?service=maps&hours=672&rule=capacity", "")
}

// In standalone the console starts before the rule files are applied.
func TestTheFirstRulesAreListedWhileNobodyLooks(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	listed := func() (ok bool, services int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.docs != nil, len(r.docs)
	}
	polltest.Until(t, "the empty store", func() bool { ok, _ := listed(); return ok })
	r.apply("maps", schema.Rule{Name: "capacity", Limit: 100})
	r.listRules(t.Context(), time.Now().Add(rulesEvery))
	polltest.Until(t, "the rules", func() bool { _, services := listed(); return services == 1 })
}
