package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
)

// tenSeconds is a run with no warm-up. Clients 0 and 1 are in us/a, 2 is in us/b
// and 3 is in eu/a.
const tenSeconds = "duration: 10s\nwarmup: 0s\nzones: [us/a, us/b, eu/a]\nclients: 4\n"

// record plays a scenario's text, and returns every decision too.
func record(t testing.TB, file string, law Law, seed uint64) (r *Result, decisions []decision) {
	t.Helper()
	s, err := parse(file)
	if err != nil {
		t.Fatalf("%v in\n%s", err, file)
	}
	r, err = runWatched(t.Context(), s, law, seed, func(d decision) { decisions = append(decisions, d) })
	if err != nil {
		t.Fatal(err)
	}
	return r, decisions
}

func clientName(d decision) string {
	return fmt.Sprintf("%s#%d", d.client.node.Place, d.client.node.Replica)
}

func countBy[K comparable](decisions []decision, key func(decision) K) map[K]int {
	counts := map[K]int{}
	for _, d := range decisions {
		counts[key(d)]++
	}
	return counts
}

func TestEachKindOfTrafficOffersAnExactCount(t *testing.T) {
	for stream, want := range map[string]uint64{
		"{rate: 30, arrivals: even}":                                      300,
		"{rate: 30, arrivals: even, cost: 7}":                             2100,
		"{rate: 30, arrivals: even, from: 2s, until: 4500ms}":             75,
		"{rate: 30, arrivals: even, steps: {at: 5s, rate: 100}}":          650,
		"{batch: 200, every: 2s}":                                         1000,
		"{batch: 45, every: 1200ms, from: 1s}":                            360,
		"{workers: 6, latency: 20ms}":                                     3000,
		"{workers: 6, latency: 20ms, from: 1s, until: 3s}":                600,
		"{batch: 3, every: 5s, short_lived: {requests: 5, lifetime: 1s}}": 30,
	} {
		for _, law := range []Law{GRL, Central, Formula, TokenBucket} {
			r, _ := record(t, tenSeconds+"limit: 1e6\ntraffic: "+stream, law, 1)
			if r.Offered != want || r.Admitted != want {
				t.Errorf("%s under %s: got %+v, want %d offered and admitted", stream, law, r.Tally, want)
			}
		}
	}
}

func TestWhichClientsGetTheRequests(t *testing.T) {
	const paced, firstDies = "rate: 12, arrivals: even, ", "\nfaults: {do: kill, role: client, where: us/a, replica: 1, at: 5s"
	for traffic, want := range map[string][4]int{
		"{" + paced + "pick: round_robin}":                                      {30, 30, 30, 30},
		"{" + paced + "pick: round_robin, clients: 3}":                          {40, 40, 40, 0},
		"{" + paced + "where: [us/b, eu], clients: 1}":                          {0, 0, 120, 0},
		"{" + paced + "in_turn: 2s}":                                            {48, 24, 24, 24},
		"{workers: 2, latency: 100ms}":                                          {100, 100, 0, 0},
		"{workers: 2, latency: 100ms, pick: round_robin}":                       {50, 50, 50, 50},
		"{" + paced + "clients: 1}" + firstDies + "}":                           {120, 0, 0, 0},
		"{" + paced + "clients: 1, reroute: true}" + firstDies + "}":            {60, 20, 20, 20},
		"{" + paced + "clients: 1, reroute: true}" + firstDies + ", for: 1s}":   {108, 4, 4, 4},
		"{" + paced + "clients: 1, reroute: true, where: us}" + firstDies + "}": {60, 30, 30, 0},
	} {
		for _, law := range []Law{GRL, Central} {
			_, decisions := record(t, tenSeconds+"limit: 1e6\ntraffic: "+traffic, law, 1)
			n := countBy(decisions, clientName)
			if got := [4]int{n["us/a#1"], n["us/a#2"], n["us/b#1"], n["eu/a#1"]}; got != want {
				t.Errorf("%s under %s: got %v, want %v", traffic, law, got, want)
			}
		}
	}
}

func TestARefusedWorkerWaitsForItsBackoff(t *testing.T) {
	// Each second, one request passes and the next, 100 ms later, is refused.
	r, _ := record(t, tenSeconds+"limit: 1\ntraffic: {workers: 1, latency: 100ms, backoff: 900ms}", Central, 1)
	if want := (Tally{Offered: 20, Admitted: 10, Dropped: 10}); r.Tally != want {
		t.Errorf("got %+v, want %+v", r.Tally, want)
	}
}

func TestNamesAreNumbered(t *testing.T) {
	_, decisions := record(t, tenSeconds+"limit: 1e6\ntraffic: {rate: 100, callers: 2, procedure: /p, procedures: 2}", Central, 1)
	got := slices.Sorted(maps.Keys(countBy(decisions, func(d decision) string { return d.bucket.Caller + d.bucket.Procedure })))
	if want := []string{"caller-1/p1", "caller-1/p2", "caller-2/p1", "caller-2/p2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachShortLivedClientIsNewAndCloses(t *testing.T) {
	const traffic = "traffic: {batch: 1, every: 1s, short_lived: {wait: 30ms, requests: 4, lifetime: 200ms}}"
	_, decisions := record(t, tenSeconds+"limit: 1e6\n"+traffic, GRL, 1)
	clients := countBy(decisions, func(d decision) *virtual.Node { return d.client.node })
	if len(clients) != 10 || len(decisions) != 40 {
		t.Fatalf("%d clients decided %d requests, want 10 and 40", len(clients), len(decisions))
	}
	for i, d := range decisions {
		want := time.Duration(i/4*1000+30+i%4*50) * time.Millisecond
		if d.at != want || !d.client.node.Dead() {
			t.Errorf("request %d came at %v, want %v; its client closed: %t", i, d.at, want, d.client.node.Dead())
		}
	}
}

func TestOnlyAClientThatStopsCleanlySendsALastReport(t *testing.T) {
	reports := func(fault FaultKind) int {
		const file = "{duration: 6s, limit: 100, zones: us/a, clients: 1, traffic: {rate: 5}, faults: {do: %s, role: client, at: 5001ms}}"
		r, _ := record(t, fmt.Sprintf(file, fault), GRL, 1)
		return r.Messages.Reports
	}
	// A second report leaves first if a closed second is still to be told.
	if more := reports(Stop) - reports(Kill); more < 1 || more > 2 {
		t.Errorf("a stop sent %d more reports than a kill, want 1 or 2", more)
	}
}

const mixedTraffic = `limit: 50
traffic:
  - {rate: 200, callers: 5}
  - {batch: 20, every: 700ms}
  - {rate: 5, short_lived: {requests: 3, lifetime: 300ms}}
  - {rate: 50, retries: 2}
  - {workers: 4, latency: 30ms, pick: random}
`

func TestRequestsAreDecidedInOrderAtTheirOwnTime(t *testing.T) {
	s, err := parse(tenSeconds + mixedTraffic)
	if err != nil {
		t.Fatal(err)
	}
	var last time.Duration
	_, err = runWatched(t.Context(), s, GRL, 1, func(d decision) {
		if clock := d.client.node.Now().Wall.Sub(Epoch); d.at < last || clock != d.at {
			t.Fatalf("a request of %v was decided at %v, after one of %v", d.at, clock, last)
		}
		last = d.at
	})
	if err != nil || last < 9900*time.Millisecond {
		t.Errorf("the last request came at %v: %v", last, err)
	}
}

func TestEveryLawMeetsTheSameOpenLoopRequests(t *testing.T) {
	arrivals := func(law Law) (seen []string) {
		_, decisions := record(t, tenSeconds+mixedTraffic, law, 1)
		for _, d := range decisions {
			if d.stream < 3 {
				seen = append(seen, fmt.Sprint(d.at, d.bucket, clientName(d)))
			}
		}
		return seen
	}
	want := arrivals(GRL)
	for _, law := range []Law{Central, Formula, TokenBucket} {
		if got := arrivals(law); !slices.Equal(got, want) {
			t.Errorf("the %d requests under %s differ from the %d under grl", len(got), law, len(want))
		}
	}
}
