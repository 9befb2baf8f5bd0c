package replay_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
)

var (
	epoch = time.Date(2020, time.March, 3, 18, 0, 0, 0, time.UTC)
	zones = []schema.Zone{"us/a", "us/b", "eu/a", "eu/b"}
)

func at(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }

// parse returns rules for the service maps.
func parse(t testing.TB, rules ...string) []schema.RuleSet {
	t.Helper()
	sets, err := schema.ParseRules("rules.yaml", []byte("service: maps\nrules: ["+strings.Join(rules, ", ")+"]"))
	if err != nil {
		t.Fatal(err)
	}
	return sets
}

func run(t testing.TB, source replay.Source, rules []schema.RuleSet) *replay.Report {
	t.Helper()
	report, err := replay.Run(t.Context(), source, rules)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func count(caller string, offered uint64) replay.Count {
	return replay.Count{Service: "maps", Caller: caller, Procedure: "/geocode", Offered: offered}
}

func in(zone schema.Zone, c replay.Count) replay.Count {
	c.Zone = zone
	return c
}

// steady repeats counts. The seconds before 0 lead in.
func steady(from, to int, counts ...replay.Count) (m replay.Memory) {
	for i := from; i < to; i++ {
		m = append(m, replay.Second{Time: at(i), Counts: counts, LeadIn: i < 0})
	}
	return m
}

func near(t *testing.T, what string, got uint64, want, share float64) {
	t.Helper()
	if math.Abs(float64(got)-want) > share*want {
		t.Errorf("%s: %d, want %.0f within %g%%", what, got, want, 100*share)
	}
}

func row(t *testing.T, rows []replay.Row, name string) replay.Row {
	t.Helper()
	i := slices.IndexFunc(rows, func(r replay.Row) bool { return r.Name == name })
	if i < 0 {
		t.Fatalf("no row for %q", name)
	}
	return rows[i]
}

func TestReportsByRuleCallerAndProcedure(t *testing.T) {
	rules := parse(t, "{name: cap, callers: [batch], limit: 1000}", "{name: trial, callers: [eats], limit: 600, mode: shadow}", "{name: whole, limit: 9000}")
	other := replay.Count{Service: "maps", Caller: "web", Procedure: "/tiles", Offered: 50, Dropped: 5}
	r := run(t, steady(-10, 100, count("batch", 4000), count("eats", 800), other), rules)

	if r.Offered != 485_000 || r.Admitted+r.Dropped != r.Offered || r.RecordedDropped != 500 || r.Seconds != 100 || r.From != at(0) || r.To != at(100) || r.Notes != nil {
		t.Errorf("report %+v", r)
	}
	near(t, "batch dropped", row(t, r.Callers, "batch").Dropped, 300_000, 0.002)
	near(t, "eats shadow-dropped", row(t, r.Callers, "eats").ShadowDropped, 20_000, 0.01)
	if got := row(t, r.Procedures, "/tiles").Totals; got != (replay.Totals{Offered: 5000, Admitted: 5000, RecordedDropped: 500}) {
		t.Errorf("/tiles: %+v", got)
	}
	capped, trial, whole := r.Rules[0], r.Rules[1], r.Rules[2]
	if capped.Offered != 400_000 || capped.DroppedByRule != r.Dropped || trial.ShadowDroppedByRule != r.ShadowDropped || trial.Dropped != 0 ||
		whole.Totals != r.Totals || whole.DroppedByRule != 0 {
		t.Errorf("rules %+v", r.Rules)
	}
}

func TestDrops(t *testing.T) {
	eats := count("eats", 1500)
	for name, c := range map[string]struct {
		rule    string
		traffic replay.Memory
		dropped float64
		within  float64
	}{
		"under the limit":            {"limit: 1501", steady(0, 60, eats), 0, 0},
		"a block from the first":     {"limit: 0", steady(0, 3, eats), 4500, 0},
		"a block on a rare caller":   {"limit: 0", slices.Concat(steady(0, 1, count("a", 1)), steady(1, 50), steady(50, 51, count("b", 1))), 2, 0},
		"a block on a new zone":      {"limit: 0", slices.Concat(steady(0, 20, eats), steady(20, 21, eats, in("eu/a", eats))), 33_000, 0},
		"a new zone joins the sum":   {"limit: 1000", slices.Concat(steady(-10, 20, eats), steady(20, 40, eats, in("eu/a", eats))), 50_000, 0.01},
		"zonal":                      {"limit: 1000, scope: zonal", steady(-10, 60, eats, in("us/b", eats)), 60_000, 0.002},
		"where":                      {"limit: 1000, where: [eu]", steady(-10, 60, eats, in("eu/a", eats)), 30_000, 0.002},
		"expires by recorded time":   {"limit: 1000, expires: 2020-03-03T18:01:40Z", steady(-10, 200, eats), 50_000, 0.011},
		"expires in a short gap":     {"limit: 1000, expires: 2020-03-03T18:01:42Z", slices.Concat(steady(-10, 100, eats), steady(105, 200, eats)), 50_000, 0.011},
		"a short gap is cut out":     {"limit: 1000", slices.Concat(steady(-10, 10, eats), steady(13, 23, eats)), 10_000, 0.002},
		"no ratio outlasts a gap":    {"limit: 1000", slices.Concat(steady(-10, 10, eats), steady(1e9, 1e9+10, count("eats", 900))), 5000, 0.002},
		"a low rate":                 {"limit: 2", steady(-30, 1000, count("eats", 3)), 1000, 0.1},
		"overflow matches its rule":  {`limit: 1000, callers: ["bot-*"]`, steady(-10, 60, count("bot-*", 1500), count("*", 1500)), 30_000, 0.002},
		"overflow is not one caller": {"limit: 1000, per: caller", steady(-10, 60, count("*", 1500), eats), 30_000, 0.002},
	} {
		t.Run(name, func(t *testing.T) {
			near(t, "dropped", run(t, c.traffic, parse(t, "{name: r, "+c.rule+"}")).Dropped, c.dropped, c.within)
		})
	}
}

func TestGapsAreReported(t *testing.T) {
	r := run(t, slices.Concat(steady(0, 2, count("a", 1)), steady(3, 4), steady(1000, 1001, count("a", 1))), parse(t, "{name: r, limit: 5}"))
	if want := []replay.Gap{{at(2), at(3)}, {at(4), at(1000)}}; r.Seconds != 4 || r.MissingSeconds != 997 || !slices.Equal(r.Gaps, want) || r.Offered != 3 {
		t.Errorf("report %+v", r)
	}
}

func TestNotes(t *testing.T) {
	rules := parse(t, "{name: old, limit: 1, expires: 2019-01-01T00:00:00Z}", "{name: typo, callers: [eatz], limit: 1}")
	r := run(t, steady(0, 10, count("eats", 100), replay.Count{Service: "pay", Offered: 100}), rules)
	want := []string{
		`no rule for service "pay": all of its traffic is admitted`,
		`none of the traffic matches rule "typo"`,
		`rule "old" had expired before this traffic`,
	}
	if !slices.Equal(r.Notes, want) || r.Admitted != 2000 {
		t.Errorf("admitted %d, notes %q", r.Admitted, r.Notes)
	}
}

func TestBadInput(t *testing.T) {
	rules := parse(t, "{name: r, limit: 5}")
	for cause, source := range map[string]replay.Source{
		"no data in the range": steady(-5, 0, count("a", 1)),
		"give each once":       slices.Concat(steady(0, 2), steady(1, 2)),
		"want region/zone":     steady(0, 1, in("us", count("a", 1))),
		"the most is":          steady(0, 1, count("a", math.MaxUint64)),
		"the range is empty":   replay.Kafka{From: at(1), To: at(0)},
		"name of its service":  replay.Trace{Path: writeTrace(t, traceRow(0, 1), traceRow(1, 1)).Path},
		"want a number above":  replay.Trace{Path: "trace.csv", Service: "maps", Scale: -1},
	} {
		if _, err := replay.Run(t.Context(), source, rules); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := replay.Run(t.Context(), steady(0, 1), []schema.RuleSet{{Service: "maps", Rules: []schema.Rule{{Name: "r", Limit: -1}}}}); err == nil {
		t.Error("a negative limit was taken")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := replay.Run(ctx, steady(0, 1), rules); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
}

// generated is a Source that holds nothing.
type generated struct {
	seconds int
	counts  func(second int) []replay.Count
}

func (g generated) Seconds(context.Context) iter.Seq2[replay.Second, error] {
	return func(yield func(replay.Second, error) bool) {
		for i := 0; i < g.seconds && yield(replay.Second{Time: at(i), Counts: g.counts(i)}, nil); i++ {
		}
	}
}

func TestJunkNamesAreBoundedAndRunsAgree(t *testing.T) {
	source := generated{40, func(second int) (counts []replay.Count) {
		for i := range 400 {
			counts = append(counts, in(zones[i%4], count(fmt.Sprint("junk-", second, "-", i), 1)))
		}
		if second >= 30 {
			counts = append(counts, count("late", 2000))
		}
		return append(counts, replay.Count{Service: fmt.Sprint("s", second), Offered: 1})
	}}
	rules := parse(t, "{name: r, limit: 1000, shed: fair}")
	r := run(t, source, rules)
	var sum uint64
	for _, caller := range r.Callers {
		sum += caller.Offered
	}
	if len(r.Callers) > 10_000 || sum != r.Offered || r.Callers[0].Name != "late" || r.Callers[0].Offered != 20_000 {
		t.Errorf("%d callers offer %d of %d; the first is %+v", len(r.Callers), sum, r.Offered, r.Callers[0])
	}
	if !reflect.DeepEqual(r, run(t, source, rules)) {
		t.Error("a second run gave another report")
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryDoesNotGrowWithTheRange(t *testing.T) {
	const seconds = 10_000
	var heap []int64
	run(t, generated{seconds, func(second int) []replay.Count {
		if second == seconds/10 || second == seconds-1 {
			heap = append(heap, liveHeap())
		}
		return []replay.Count{count("eats", uint64(500+second%40*50))}
	}}, parse(t, "{name: r, limit: 1000}"))
	if grown := heap[1] - heap[0]; grown > 64<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestAScheduleFollowsTheRecordedTime(t *testing.T) {
	rules := parse(t, "{name: cap, schedule: {start: 2020-03-03 18:00, step: 100s, limits: [800, 200]}}")
	r := run(t, steady(-10, 300, count("eats", 1000)), rules)
	near(t, "admitted", r.Admitted, 100*(800+200+800), 0.01)
}
