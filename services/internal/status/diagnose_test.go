package status

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/live"
)

const allShards, evenShards = ^uint64(0), uint64(0x5555555555555555)

// healthy has three clients of one service in us/a, and an aggregator, a controller and history.
func healthy() *observations {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	server := varz{Name: "n1", SlowConsumers: 7}
	return &observations{
		cfg: Config{MaxLag: defaultMaxLag, MaxPlanAge: defaultMaxPlanAge}, now: now,
		roles: []Role{
			{Name: aggregator, Host: "h1", Report: Report{Place: "us/a", Shards: allShards, Zones: []ZoneReport{{"us/a", 3, new(Seconds(4))}}}},
			{Name: controller, Host: "h2", Report: Report{Place: "us"}},
			{Name: history, Host: "h3", Report: Report{Reads: history}},
		},
		services: []live.Service{{Name: "maps", Zones: []live.Zone{
			{Name: "us/a", Clients: 2, Shards: allShards, Traffic: live.Traffic{Rate: 50}, TotalsAge: time.Second / 2, RatiosAge: live.Never},
		}}},
		reporting: map[schema.Zone]int{"us/a": 1},
		archive:   archiveState{readers: []readerState{{Backlog{history, 1, 2, 0}, map[schema.Zone]Seconds{"us/a": 2}}}},
		servers: []serverState{{monitor: "http://n1", before: server, after: server, closed: connz{Now: now, Connections: []connection{
			{Name: "grl watch", IP: "10.0.0.1", Reason: "Slow Consumer (Write Deadline)", Stop: now.Add(-time.Hour)},
			{Name: "grl status", Reason: "Client Closed", Stop: now},
		}}}},
	}
}

func TestEachFaultIsNamedAndNothingElse(t *testing.T) {
	zone := func(e *observations) *live.Zone { return &e.services[0].Zones[0] }
	const keysUsed = "grl_controller_quota_keys_used_ratio"
	metric := func(name string, value float64) func(*observations) {
		return func(e *observations) { e.roles[1].Metrics = map[string]float64{name: value} }
	}
	for _, c := range []struct {
		name   string
		change func(*observations)
		want   []string
	}{
		{"healthy, with a slow consumer long ago", func(*observations) {}, nil},
		{"idle", func(e *observations) { e.services, e.reporting = nil, nil }, nil},
		{"nothing runs", func(e *observations) { *e = observations{} }, []string{"no aggregator is running", "no controller is running"}},
		{"controller of another region", func(e *observations) { e.roles[1].Place = "eu" }, []string{"region us has no controller"}},
		{"a controller that only sends ratios", func(e *observations) { e.roles[1].Place, zone(e).RatiosAge = "eu", time.Second }, nil},
		{"stray zone", func(e *observations) { e.reporting["us/b"] = 1 }, []string{"zone us/b has clients but no aggregator"}},
		{"half the shards", func(e *observations) { e.roles[0].Shards, zone(e).Shards = evenShards, evenShards }, []string{"missing 32 of 64 shards (1, 3, 5, 7 and 28 more)"}},
		{"silent aggregator", func(e *observations) { e.services = nil }, []string{"an aggregator, but no totals"}},
		{"no ratios", func(e *observations) { zone(e).Unanswered = 2 * time.Second }, []string{"totals but no ratios for maps"}},
		{"not ready", func(e *observations) { e.roles[1].NotReady, e.roles[1].Troubles = "a\nb", []string{"b"} }, []string{"controller us on h2 is not ready: a; b"}},
		{"in trouble", func(e *observations) { e.roles[2].Troubles = []string{"disk full"} }, []string{"history on h3: disk full"}},
		{"room for keys", metric(keysUsed, 0.89), nil},
		{"near the bound on keys", metric(keysUsed, 0.95), []string{"controller us on h2: quotas have used 95% of their bound"}},
		{"at the bound on keys", metric(keysUsed, 1), []string{"quotas have reached their bound on keys"}},
		{"no counters", metric("grl_controller_quota_store_unreachable", 1), []string{"counters in JetStream cannot be reached"}},
		{"gateway on its own count", func(e *observations) {
			e.roles = append(e.roles, Role{Name: "gateway", Host: "h4", Report: Report{Metrics: map[string]float64{"grl_quota_offline": 1}}})
		}, []string{"gateway on h4: its calls about quotas go unanswered"}},
		{"just cut off", func(e *observations) { e.servers[0].closed.Connections[0].Stop = e.now }, []string{"slow consumers: grl watch at 10.0.0.1 (cut off)"}},
		{"slow route", func(e *observations) { e.servers[0].after.SlowConsumers++ }, []string{"slow consumers: a route"}},
		{"unwell server", func(e *observations) { e.servers[0].health.Error = "no meta leader" }, []string{"is unwell: no meta leader"}},
		{"named monitor down", func(e *observations) { e.servers[0].err = errors.New("refused") }, []string{"http://n1 cannot be read"}},
		{"guessed monitor down", func(e *observations) { e.servers[0].err, e.cfg.MonitorsGuessed = errors.New("refused"), true }, nil},
		{"lag", func(e *observations) { e.archive.readers[0].Lag = 90 }, []string{"history is 1m30s behind, with 1 record waiting"}},
		{"reader just stopped", func(e *observations) { e.roles = e.roles[:2] }, []string{"no history is running"}},
		{"somebody's own reader", func(e *observations) { e.archive.readers[0].Reader = "audit" }, nil},
		{"history has moved to Kafka", func(e *observations) { e.archive.readers[0].Lag, e.roles[2].Reads = 90, "" }, nil},
		{"configurator just gone", func(e *observations) { e.rules = ruleState{generated: 1, planned: e.now.Add(-time.Hour)} }, nil},
		{"configurator long gone", func(e *observations) { e.rules = ruleState{generated: 1, planned: e.now.Add(-25 * time.Hour)} }, []string{"the configurator is stale"}},
		{"configurator with nothing to change", func(e *observations) {
			e.rules, e.roles = ruleState{generated: 1}, append(e.roles, Role{Name: configurator})
		}, nil},
		{"no JetStream", func(e *observations) {
			e.archive, e.rules.err, e.roles[1].NotReady = archiveState{err: nats.ErrNoResponders}, nats.ErrNoResponders, "no rules"
		}, []string{"NATS has no JetStream", "not ready: no rules"}},
		{"not permitted", func(e *observations) { e.refused = errors.New("violation") }, []string{"these credentials"}},
	} {
		e := healthy()
		c.change(e)
		if got := e.diagnose().Problems; !slices.EqualFunc(got, c.want, strings.Contains) {
			t.Errorf("%s: problems = %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAWrongLoginIsNotCalledAnOutage(t *testing.T) {
	if got := Unreachable(nats.ErrAuthorization).Problems; !slices.EqualFunc(got, []string{"NATS refuses this login"}, strings.HasPrefix) {
		t.Errorf("problems = %q", got)
	}
}

func TestAZoneCountsEachClientOnce(t *testing.T) {
	e := healthy()
	e.roles[0].Shards = evenShards
	replica, other := e.roles[0], e.roles[0]
	other.Shards = ^evenShards
	e.roles = append(e.roles, replica, other)
	want := []Zone{{
		Name: "us/a", Clients: 6, Services: 1, Aggregators: 3, Controllers: 1, Shards: 64, Offered: 50,
		TotalsAge: new(Seconds(0.5)), RatiosAge: new(Seconds(6.5)), ArchiveLag: new(Seconds(2)),
	}}
	if got := e.diagnose().Zones; !reflect.DeepEqual(got, want) {
		t.Errorf("zones = %+v, want %+v", got, want)
	}
}

func TestAZoneCountsTheReplicaThatHearsMost(t *testing.T) {
	e := healthy()
	hearing := func(shards uint64, clients int) Role {
		return Role{Name: aggregator, Report: Report{Shards: shards, Zones: []ZoneReport{{Zone: "us/a", Clients: clients}}}}
	}
	e.roles = []Role{hearing(evenShards, 5), hearing(evenShards, 10), hearing(^evenShards, 5), hearing(^evenShards, 10)}
	if got := e.diagnose().Zones[0].Clients; got != 20 {
		t.Errorf("%d clients, want 20", got)
	}
}

func TestMonitorsAsPeopleTypeThem(t *testing.T) {
	for _, address := range []string{"127.0.0.1:9", " http://127.0.0.1:9/varz", "HTTP://ann:secret@127.0.0.1:9"} {
		if m, err := parseMonitors([]string{address}); err != nil || m[0].String() != "http://127.0.0.1:9" {
			t.Errorf("%q is read as %v, %v", address, m, err)
		}
	}
	if _, err := parseMonitors([]string{"nats://ann:secret@127.0.0.1:9"}); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a client URL gives %v", err)
	}
}

func TestAnyVersionBecomesSemantic(t *testing.T) {
	for version, want := range map[string]string{"v1.2.3": "1.2.3", "v0.0.0-2026-abc+dirty": "0.0.0", "(devel)": "0.0.0"} {
		if got := semantic(version); got != want {
			t.Errorf("semantic(%q) = %q, want %q", version, got, want)
		}
	}
}
