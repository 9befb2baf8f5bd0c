package sim

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// These run whole fleets of the production cores through situations that have
// tripped other limiters. Rates are per second.

func steady(caller, procedure string, rate float64, where ...schema.Place) Stream {
	return Stream{Caller: caller, Procedure: procedure, Where: where, Shape: []Step{{Rate: rate}}}
}

func fleetOf(rules []schema.Rule, traffic ...Stream) *Scenario {
	return &Scenario{
		Duration: 65 * time.Second, Warmup: 5 * time.Second, Limit: rules[0].Limit, Rules: rules, Traffic: traffic,
		Layout:  virtual.Layout{Zones: []virtual.Zone{{Name: "us/a", Clients: 2}, {Name: "us/b", Clients: 1}, {Name: "eu/a", Clients: 1}}},
		Network: virtual.HealthyNetwork,
	}
}

func play(t testing.TB, s *Scenario, law Law, seed uint64) *Result {
	t.Helper()
	r, err := Run(t.Context(), s, law, seed)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func about(t *testing.T, what string, count uint64, seconds int, want float64) {
	t.Helper()
	if got := float64(count) / float64(seconds); math.Abs(got-want) > 0.05*want {
		t.Errorf("%s: %.1f a second, want about %.0f", what, got, want)
	}
}

// all marks a stream that must lose nothing.
const all = -1

func TestWhatEachStreamGets(t *testing.T) {
	names := func(ps ...schema.Pattern) schema.Patterns { return ps }
	tests := []struct {
		name     string
		rules    []schema.Rule
		traffic  []Stream
		admitted []float64
		shadow   float64
	}{
		{
			name:     "a capped caller cannot use up the service's budget",
			rules:    []schema.Rule{{Name: "service", Limit: 1000}, {Name: "a", Callers: names("a"), Limit: 100}},
			traffic:  []Stream{steady("a", "/", 5000), steady("b", "/", 500)},
			admitted: []float64{100, all},
		},
		{
			name:     "a shadow rule before an enforced one",
			rules:    []schema.Rule{{Name: "a", Limit: 10, Mode: schema.ModeShadow}, {Name: "b", Limit: 100}},
			traffic:  []Stream{steady("a", "/", 500)},
			admitted: []float64{100}, shadow: 90,
		},
		{
			name:     "a shadow rule after an enforced one",
			rules:    []schema.Rule{{Name: "a", Limit: 100}, {Name: "b", Limit: 10, Mode: schema.ModeShadow}},
			traffic:  []Stream{steady("a", "/", 500)},
			admitted: []float64{100}, shadow: 90,
		},
		{
			name:     "a shadow rule alone",
			rules:    []schema.Rule{{Name: "trial", Limit: 100, Mode: schema.ModeShadow}},
			traffic:  []Stream{steady("a", "/", 300)},
			admitted: []float64{all}, shadow: 200,
		},
		{
			name:     "no caller",
			rules:    []schema.Rule{{Name: "service", Limit: 100}},
			traffic:  []Stream{steady("", "/", 500)},
			admitted: []float64{100},
		},
		{
			name:     "regional limits",
			rules:    []schema.Rule{{Name: "region", Limit: 500, Scope: schema.ScopeRegional}},
			traffic:  []Stream{steady("a", "/", 1500, "us/a"), steady("a", "/", 1000, "us/b"), steady("a", "/", 400, "eu")},
			admitted: []float64{300, 200, all},
		},
		{
			name:     "zonal limits",
			rules:    []schema.Rule{{Name: "zone", Limit: 500, Scope: schema.ScopeZonal}},
			traffic:  []Stream{steady("a", "/", 2500, "us/a"), steady("a", "/", 750, "us/b"), steady("a", "/", 400, "eu")},
			admitted: []float64{500, 500, all},
		},
		{
			name:     "a limit for each caller",
			rules:    []schema.Rule{{Name: "each", Limit: 200, Callers: names("batch-*"), Per: schema.PerCaller}},
			traffic:  []Stream{steady("batch-1", "/", 900), steady("batch-2", "/", 120), steady("web", "/", 900)},
			admitted: []float64{200, all, all},
		},
		{
			name:     "fair shedding",
			rules:    []schema.Rule{{Name: "service", Limit: 500, Shed: schema.ShedFair}},
			traffic:  []Stream{steady("a", "/", 2500), steady("b", "/", 150), steady("c", "/", 50)},
			admitted: []float64{300, all, all},
		},
		{
			name: "priority tiers",
			rules: []schema.Rule{{Name: "service", Limit: 1000,
				Priority: []schema.Tier{{Callers: names("dispatch")}, {Procedures: names("/eta")}}}},
			traffic:  []Stream{steady("dispatch", "/", 600), steady("web", "/eta", 900), steady("web", "/", 2000)},
			admitted: []float64{all, 400, 0},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := play(t, fleetOf(tt.rules, tt.traffic...), GRL, 1)
			for i, want := range tt.admitted {
				got := r.Streams[i]
				if want != all {
					about(t, "stream "+strconv.Itoa(i), got.Admitted, r.Seconds, want)
				} else if got.Dropped > 0 {
					t.Errorf("stream %d lost %d requests, want none", i, got.Dropped)
				}
			}
			about(t, "shadow drops", r.ShadowDropped, r.Seconds, tt.shadow)
		})
	}
}

func TestAProcedureWithinItsOwnRuleLosesNothing(t *testing.T) {
	rules := []schema.Rule{{Name: "service", Limit: 1000}, {Name: "geocode", Procedures: schema.Patterns{"/geocode"}, Limit: 100}}
	for seed := range uint64(5) {
		if r := play(t, fleetOf(rules, steady("a", "/geocode", 90)), GRL, seed); r.Dropped > 0 {
			t.Errorf("seed %d: %d of %d dropped, want none", seed, r.Dropped, r.Offered)
		}
	}
}

func TestUnequalZonesShareAGlobalLimit(t *testing.T) {
	s := fleetOf([]schema.Rule{{Name: "service", Limit: 1000}}, steady("a", "/", 450, "us/a"), steady("a", "/", 450, "us/b"))
	s.Layout.Zones = []virtual.Zone{{Name: "us/a", Clients: 35}, {Name: "us/b", Clients: 5}}
	if r := play(t, s, GRL, 1); r.Dropped > 0 {
		t.Errorf("%d dropped at 90%% of the limit, want none", r.Dropped)
	}
}

func TestPathsUnderAPatternShareOneBudget(t *testing.T) {
	s := fleetOf([]schema.Rule{{Name: "files", Procedures: schema.Patterns{"/files/*"}, Limit: 100}})
	for i := range 50 {
		s.Traffic = append(s.Traffic, steady("a", "/files/"+strconv.Itoa(i), 10))
	}
	r := play(t, s, GRL, 1)
	about(t, "all paths", r.Admitted, r.Seconds, 100)
}

// oneOff gives each request of a stream a name that never comes again.
func oneOff(s Stream, set func(b *schema.Bucket, name string)) Stream {
	n := 0
	s.rename = func(b *schema.Bucket) {
		n++
		set(b, "junk-"+strconv.Itoa(n))
	}
	return s
}

func junkCallers(b *schema.Bucket, name string) { b.Caller = name }
func junkPaths(b *schema.Bucket, name string)   { b.Procedure = "/" + name }

func TestAMillionOneOffNamesHideNoRule(t *testing.T) {
	for name, junk := range map[string]func(*schema.Bucket, string){"callers": junkCallers, "paths": junkPaths} {
		t.Run(name, func(t *testing.T) {
			s := fleetOf(
				[]schema.Rule{{Name: "service", Limit: 20_000}, {Name: "eats", Callers: schema.Patterns{"eats"}, Limit: 1000}},
				oneOff(steady("other", "/", 79_000), junk), steady("eats", "/geocode", 5000))
			s.Duration = 14 * time.Second
			s.Layout.Zones = s.Layout.Zones[:1]
			r := play(t, s, GRL, 1)
			about(t, "the service", r.Admitted, r.Seconds, 20_000)
			// Its own rule leaves it 1000, of which the service's rule passes a quarter.
			about(t, "the caller with a rule", r.Streams[1].Admitted, r.Seconds, 250)
		})
	}
}

func TestOneOffPathsDoNotEvadeAPerCallerRule(t *testing.T) {
	late := oneOff(Stream{Caller: "batch", Shape: []Step{{At: 3 * time.Second, Rate: 3000}}}, junkPaths)
	s := fleetOf([]schema.Rule{{Name: "each", Per: schema.PerCaller, Limit: 500}}, oneOff(steady("", "/", 5000), junkCallers), late)
	s.Duration, s.Warmup = 16*time.Second, 8*time.Second
	s.Layout.Zones = s.Layout.Zones[:1]
	r := play(t, s, GRL, 1)
	about(t, "the caller with one-off paths", r.Streams[1].Admitted, r.Seconds, 500)
	if lost := r.Streams[0].Dropped; lost > 0 {
		t.Errorf("one-off callers lost %d requests, though each is within its own limit", lost)
	}
}

func TestOneOffCallersTakeOneFairShare(t *testing.T) {
	s := fleetOf([]schema.Rule{{Name: "service", Shed: schema.ShedFair, Limit: 1000}},
		oneOff(steady("", "/", 3000), junkCallers), steady("web", "/", 300))
	s.Duration = 15 * time.Second
	s.Layout.Zones = s.Layout.Zones[:1]
	r := play(t, s, GRL, 1)
	about(t, "the service", r.Admitted, r.Seconds, 1000)
	if lost := r.Streams[1].Dropped; lost > 0 {
		t.Errorf("the real caller lost %d requests, want none", lost)
	}
}

func TestNoDropsAfterNATSComesBack(t *testing.T) {
	s := fleetOf([]schema.Rule{{Name: "service", Limit: 100}}, steady("a", "/", 80))
	s.Faults = []Fault{{Kind: Outage, At: 10 * time.Second, For: 30 * time.Second}}
	if r := play(t, s, GRL, 1); r.Dropped > 0 {
		t.Errorf("%d dropped, want none", r.Dropped)
	}
}

func TestTrafficPassesWithoutControllersAndTheLimitReturns(t *testing.T) {
	s := fleetOf([]schema.Rule{{Name: "service", Limit: 1000}}, steady("a", "/", 5000))
	s.Faults = []Fault{{Kind: Kill, Role: virtual.Controller, At: 10 * time.Second, For: 20 * time.Second}}
	r := play(t, s, GRL, 1)
	if lost := r.Between(15100*time.Millisecond, 30*time.Second).Dropped; lost > 0 {
		t.Errorf("%d dropped after the ratios had expired", lost)
	}
	about(t, "2 s after the restart", r.Between(32*time.Second, 42*time.Second).Admitted, 10, 1000)
}

func TestABacklogIsNotTakenForTraffic(t *testing.T) {
	// The surge comes and goes while the role is frozen.
	surge := Stream{Caller: "a", Shape: []Step{{Rate: 500}, {At: 12 * time.Second, Rate: 9000}, {At: 16 * time.Second, Rate: 500}}}
	for _, role := range []virtual.Role{virtual.Aggregator, virtual.Controller} {
		s := fleetOf([]schema.Rule{{Name: "service", Limit: 1000}}, surge)
		s.Faults = []Fault{{Kind: Freeze, Role: role, At: 10 * time.Second, For: 10 * time.Second}}
		// Until it has gone, each client's ceiling drops without being told.
		if lost := play(t, s, GRL, 1).Between(16100*time.Millisecond, s.Duration).Dropped; lost > 0 {
			t.Errorf("frozen %s: %d dropped after the surge, want none", role, lost)
		}
	}
}

func TestAScheduleIsFollowedFromTheEpoch(t *testing.T) {
	schedule := &schema.Schedule{Start: Epoch, StepSeconds: 35, Limits: []float64{200, 600}}
	r := play(t, fleetOf([]schema.Rule{{Name: "service", Limit: 600, Schedule: schedule}}, steady("a", "/x", 1000)), GRL, 1)
	about(t, "admitted", r.Admitted, 60, 400)
}
