package sim

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// loadText loads a scenario from a folder that also holds the files that it may name.
func loadText(t *testing.T, scenario string) (*Scenario, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"mine.yaml":  scenario,
		"rules.yaml": "service: maps\nrules: {name: cap, limit: 5}\n",
		"two.yaml":   "service: a\nrules: []\n---\nservice: b\nrules: []\n",
		"gap.csv":    "time,requests\n2024-01-01 00:00:00,6\n2024-01-01 00:00:04,1\n2024-01-01 00:00:12,40\n",
		"years.csv":  "time,requests\n2000-01-01,864000\n2000-01-02,0\n2100-01-01,0\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "mine.yaml"))
}

func TestEveryKeyOfAScenarioFileIsRead(t *testing.T) {
	got, err := loadText(t, `
about: all of it
duration: 1 m
warmup: 2s
limit: 60,000/min
shed: Fair
unaligned: yes
clients: 5
zones: [us/a, eu/a]
replicas: 2
shards: 3
network: {delay: 1ms, jitter: 2ms, region_delay: 3ms, server_cost: 4us, loss: 2%, duplicates: 0.5}
traffic:
  - caller: eats
    procedure: /geocode
    where: us
    rate: 10
    steps: [{at: 5s, rate: 20}, {at: 9s, ramp_to: 30}]
    repeat: 10s
    in_turn: 2s
    retries: 3
    backoff: 50ms
faults:
  - {do: skew, role: aggregator, where: eu/a, replica: 2, at: 7s, for: 8s, by: -1m}
`)
	const s, ms = time.Second, time.Millisecond
	want := &Scenario{
		Name: "mine", About: "all of it", Duration: time.Minute, Warmup: 2 * s, Limit: 1000, Shed: schema.ShedFair, Unaligned: true,
		Layout:  virtual.Layout{Zones: []virtual.Zone{{Name: "us/a", Clients: 3}, {Name: "eu/a", Clients: 2}}, Replicas: 2, Shards: 3},
		Network: virtual.Network{Delay: ms, Jitter: 2 * ms, RegionDelay: 3 * ms, ServerCost: 4 * time.Microsecond, Loss: 0.02, Duplicates: 0.5},
		Traffic: []Stream{{
			Caller: "eats", Procedure: "/geocode", Where: schema.Places{"us"},
			Shape:  []Step{{Rate: 10}, {At: 5 * s, Rate: 20}, {At: 9 * s, Rate: 30, Ramp: true}},
			Repeat: 10 * s, InTurn: 2 * s, Retries: 3, Backoff: 50 * ms,
		}},
		Faults: []Fault{{Kind: Skew, Role: virtual.Aggregator, Where: "eu/a", Replica: 2, At: 7 * s, For: 8 * s, By: -time.Minute}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestATraceIsScaledAndSpreadOverSeconds(t *testing.T) {
	s, err := loadText(t, "limit: 5\ntraffic: {trace: gap.csv, scale: 0.5}")
	if err != nil {
		t.Fatal(err)
	}
	want := []uint64{1, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 5, 5, 5, 5}
	if got := s.Traffic[0].Counts; !slices.Equal(got, want) || s.Duration != 16*time.Second {
		t.Errorf("got %v over %s, want %v", got, s.Duration, want)
	}
	if notes := strings.Join(s.Notes, "\n"); !strings.Contains(notes, "evenly over its 4s") || !strings.Contains(notes, "no data for 4s of 16s") {
		t.Errorf("notes: %s", notes)
	}
}

func TestADurationPlaysTheStartOfALongTrace(t *testing.T) {
	s, err := loadText(t, "limit: 5\nduration: 8s\ntraffic: {trace: years.csv}")
	if err != nil || !slices.Equal(s.Traffic[0].Counts, slices.Repeat([]uint64{10}, 8)) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestARuleFileIsEnforcedInPlaceOfTheLimit(t *testing.T) {
	s, err := loadText(t, "limit: 100\nduration: 6s\nrules: rules.yaml\ntraffic: {rate: 50}")
	if err != nil {
		t.Fatal(err)
	}
	if rules := s.rules()[0].Rules; len(rules) != 1 || rules[0].Name != "cap" || rules[0].Limit != 5 {
		t.Errorf("got %+v", rules)
	}
}

func TestScenarioMistakesNameTheirLine(t *testing.T) {
	const head, valid = "limit: 5\nduration: 9s\n", "limit: 5\nduration: 9s\ntraffic: {rate: 1}\n"
	for _, tt := range []struct{ text, want string }{
		{"limit: 5\ntraffic: {rate: 1}", ":1: duration is missing"},
		{"limit: 5\nduration: 30\ntraffic: {rate: 1}", `:2: duration: "30" is not a length of time`},
		{"limit: 5\nduration: 0s\ntraffic: {rate: 1}", ":1: the run lasts 0s"},
		{"limit: 5\ntraffic: {trace: years.csv}", "years.csv lasts 36526.0 days"},
		{head + "traffic: []", ":3: traffic: 0 streams"},
		{head + "traffic: {rate: 2e7}", ":3: traffic: the streams peak at 20000000"},
		{head + "traffic: {trace: gap.csv, scale: 1e9}", "gap.csv:2: 1500000000 requests a second"},
		{head + "traffic: {trace: gap.csv, scale: 0}", ":3: scale: want more than 0"},
		{head + "traffic: {trace: gap.csv, rate: 1}", "not from both"},
		{head + "traffic: {trace: rules.yaml}", "rules.yaml: found no header"},
		{head + "traffic: {rate: 1, scale: 2}", ":3: scale: only a trace"},
		{head + "traffic: {rate: 1, where: asia}", ":3: where: asia is not among"},
		{head + "traffic: {rate: 1, steps: [{at: 2s, rate: 1}, {at: 1s, rate: 1}]}", "not after 2s"},
		{head + "clients: 200000\ntraffic:\n" + strings.Repeat("- rate: 1\n", 11), "11 streams over 200000 clients"},
		{"limit: 5\ntraffic: {batch: 1, every: 1s}", ":1: duration is missing"},
		{head + "traffic: {rate: 1, cost: 0}", ":3: cost: want a whole number from 1"},
		{head + "traffic: {rate: 1, callers: 10001}", ":3: callers: want a whole number from 1 to 10000"},
		{head + "traffic: {rate: 1, from: 2s, until: 2s}", ":3: until: the stream ends at 2s"},
		{head + "traffic: {rate: 1, every: 1s}", ":3: every: only batches"},
		{head + "traffic: {rate: 1, latency: 1s}", ":3: latency: only workers"},
		{head + "traffic: {rate: 1, pick: sticky}", ":3: pick: only workers"},
		{head + "traffic: {rate: 1, pick: random, in_turn: 1s}", ":3: pick: in_turn already"},
		{head + "traffic: {rate: 1, where: eu, clients: 51}", ":3: clients: want a whole number from 1 to 50"},
		{head + "traffic: {batch: 5}", ":3: every is missing"},
		{head + "traffic: {batch: 5, every: 0s}", ":3: every: want a time above 0"},
		{head + "traffic: {batch: 5, every: 1ns}", ":3: traffic: the streams peak at 5000000000"},
		{head + "traffic: {batch: 5, every: 1s, rate: 1}", ":3: rate: batches are set by"},
		{head + "traffic: {workers: 5}", ":3: latency is missing"},
		{head + "traffic: {workers: 5, latency: 1s, backoff: 0s}", ":3: backoff: want a time above 0"},
		{head + "traffic: {workers: 5, latency: 1s, retries: 1}", ":3: retries: workers send when"},
		{head + "traffic: {rate: 1, short_lived: {requests: 1}}", ":3: lifetime is missing"},
		{head + "traffic: {rate: 1, retries: 1, short_lived: {requests: 1, lifetime: 1s}}", ":3: retries: short-lived clients"},
		{head + "traffic: {rate: 1000, short_lived: {requests: 1, lifetime: 1h}}", "3600000 clients would be alive"},
		{valid + "rules: |\n  service: a\n  rules:\n    - {name: a, limit: x}\n", "mine.yaml:7: limit:"},
		{valid + "client: 5", `:4: unknown key "client"; did you mean "clients"?`},
		{valid + "clients: 3", ":4: clients: want a whole number from 4"},
		{valid + "network: {loss: 5}", `:4: loss: "5" is not a share`},
		{valid + "rules: two.yaml", ":4: rules: two.yaml has rules for 2 services"},
		{valid + "rules: rules.yaml\nshed: fair", ":5: shed: with a rule file"},
		{valid + "faults: {do: partition, at: 1s}", ":4: where is missing"},
		{valid + "faults: {do: kill, at: 1s, by: 2s}", ":4: by: only skew"},
		{valid + "faults: {do: kill, at: 1s, role: aggregator, replica: 2}", ":4: replica: there is no aggregator 2"},
		{valid + "faults: {do: kill, at: 1s, role: controller, where: us/a}", ":4: where: controllers belong to a region"},
		{valid + "---\n" + valid, ":5: a second scenario"},
	} {
		if _, err := loadText(t, tt.text); err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngot %v, want only %s", tt.text, err, tt.want)
		}
	}
}

func TestAQuotaIsRefused(t *testing.T) {
	_, err := loadText(t, "limit: 5\nduration: 9s\ntraffic: {rate: 1}\nrules: |\n  service: maps\n  rules: [{name: q, quota: 5/min}]\n")
	if err == nil || !strings.Contains(err.Error(), `:4: rules: the rule "q" is a quota`) {
		t.Errorf("got %v", err)
	}
}
