package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// awaitStatus reads the result of grl status --json, whose exit status must agree with it.
func awaitStatus(t *testing.T, l *launched) (s status.Status) {
	t.Helper()
	code := l.wait()
	if err := json.Unmarshal([]byte(l.stdout.String()), &s); err != nil || code != min(len(s.Problems), 1) {
		t.Fatalf("exit status %d, %v:\n%s%s", code, err, &l.stdout, &l.stderr)
	}
	return s
}

// keepCalling sends eats's requests through a limiter until the test ends.
func keepCalling(t *testing.T, url, zone string, options ...nats.Option) *enforcement.Limiter {
	limiter, err := enforcement.New(enforcement.Config{NATS: url, Zone: zone, NATSOptions: options, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	var calling sync.WaitGroup
	t.Cleanup(calling.Wait)
	calling.Go(func() {
		defer limiter.Close()
		for ticks := time.Tick(10 * time.Millisecond); t.Context().Err() == nil; <-ticks {
			limiter.Decide(enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode"})
		}
	})
	return limiter
}

func TestStatusOfAStandaloneIdleAndDropping(t *testing.T) {
	t.Parallel()
	idle, busy := launchStandalone(t, t.TempDir()), launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, blockEats))
	limiter := keepCalling(t, busy.stderr.Addr(t, "nats"), "us/a")
	idle.awaitReadyz(t, http.StatusOK)
	polltest.Until(t, "the rule to bite", func() bool {
		return !limiter.Decide(enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode"}).Allowed
	})
	ask := func(of *launched, args ...string) *launched {
		return launch(t, append([]string{"status", "--nats", of.stderr.Addr(t, "nats"), "--monitor", of.stderr.Addr(t, "nats-monitor")}, args...)...)
	}
	quiet, text, data := ask(idle), ask(busy), ask(busy, "--json")

	if quiet.wait() != 0 || !strings.HasSuffix(quiet.stdout.String(), "No client is reporting.\nThe fleet is well.\n") {
		t.Errorf("an idle standalone:\n%s%s", &quiet.stdout, &quiet.stderr)
	}
	if text.wait() != 0 || !regexp.MustCompile(`(?m)^maps +eats +/geocode +no-eats +enforce +100.0% +\d+ +\d+ +us/a$`).MatchString(text.stdout.String()) {
		t.Errorf("a standalone that drops:\n%s%s", &text.stdout, &text.stderr)
	}
	s := awaitStatus(t, data)
	if len(s.Zones) != 1 || s.Zones[0].Clients != 1 || s.Zones[0].Dropped == 0 || s.Zones[0].TotalsAge == nil || s.Zones[0].RatiosAge == nil || s.Zones[0].ArchiveLag == nil {
		t.Errorf("zones in %s", &data.stdout)
	}
	for role, metric := range map[string]string{
		"aggregator": "grl_aggregator_reports_total", "controller": "grl_controller_rules",
		"rule files": "grl_rule_files_applied", "history": "grl_history_store_bytes",
	} {
		if !slices.ContainsFunc(s.Roles, func(r status.Role) bool { return r.Name == role && r.Metrics[metric] > 0 }) {
			t.Errorf("no %s with %s in %s", role, metric, &data.stdout)
		}
	}
}

func TestStatusOfRolesThatStartedBeforeNATS(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Stop()
	down := awaitStatus(t, launch(t, "status", "--json", "--nats", server.URL()))
	if !slices.EqualFunc(down.Problems, []string{"NATS is unreachable"}, strings.HasPrefix) {
		t.Errorf("with NATS down: %q", down.Problems)
	}
	role := func(args string) *launched {
		l := launch(t, strings.Fields(args+" --listen "+anyPort+" --nats "+server.URL())...)
		l.stderr.Await(t, "NATS is unreachable")
		return l
	}
	half := role("aggregator --zone us/a --shard 0/2 --no-archive")
	whole := role("aggregator --zone us/b --no-archive")
	proxy := role("proxy --zone us/b --service maps --upstream http://" + half.stderr.Addr(t, "admin") + " --admin " + anyPort)
	role("gateway --zone us/c --service maps --grpc-listen " + anyPort)
	server.Restart()
	keepCalling(t, server.URL(), "us/b")
	keepCalling(t, server.URL(), "us/c")
	half.awaitReadyz(t, http.StatusOK)
	whole.awaitReadyz(t, http.StatusOK)

	s := awaitStatus(t, launch(t, "status", "--json", "--nats", server.URL()))
	want := []string{
		"region us has no controller", "zone us/a is missing 32 of 64 shards",
		"zone us/b has totals but no ratios for maps", "zone us/c has clients but no aggregator",
	}
	if !slices.EqualFunc(s.Problems, want, strings.HasPrefix) {
		t.Errorf("problems = %q, want %q", s.Problems, want)
	}
	var roles []string
	for _, r := range s.Roles {
		roles = append(roles, r.Name+" "+string(r.Place))
	}
	if want := []string{"gateway us/c", "aggregator us/a", "aggregator us/b"}; !slices.Equal(roles, want) {
		t.Errorf("roles = %q, want %q", roles, want)
	}

	// A survey leaves proxies alone, but one answers when asked.
	nc, err := nats.Connect(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	var info micro.Info
	msg, err := nc.Request("$SRV.INFO.grl-proxy", nil, apptest.Patience)
	if err != nil || json.Unmarshal(msg.Data, &info) != nil || info.Metadata["place"] != "us/b" {
		t.Errorf("the proxy's info: %+v, %v\n%s", info, err, &proxy.stderr)
	}
}

func TestStatusGuessesAMonitorOnlyForTheDefaultServer(t *testing.T) {
	for _, c := range []struct {
		nats        string
		given, want []string
	}{
		{nats.DefaultURL, nil, []string{localMonitor}},
		{nats.DefaultURL, []string{"a", "b"}, []string{"a", "b"}},
		{"nats://127.0.0.1:4223", nil, nil},
	} {
		cmd := statusCmd{Monitor: c.given, NATSFlags: app.NATSFlags{NATS: c.nats}}
		if got := cmd.config().Monitors; !slices.Equal(got, c.want) {
			t.Errorf("%s with %q: monitors = %q, want %q", c.nats, c.given, got, c.want)
		}
	}
}

func TestStatusPrintsNamesAsText(t *testing.T) {
	const name = "\x1b[2J\nThe fleet is well."
	var page strings.Builder
	err := printFleet(&page, status.Status{
		Problems: []string{name}, Notes: []string{name}, Roles: []status.Role{{Host: name}},
		Limited: []live.Limited{{Bucket: schema.Bucket{Caller: name}}},
	})
	if err != nil || strings.Count(page.String(), `\x1b[2J\nThe`) != 4 {
		t.Errorf("%v:\n%s", err, &page)
	}
}

func TestStatusClaimsOnlyWhatItSaw(t *testing.T) {
	var broken, trial strings.Builder
	err := printFleet(&broken, status.Status{Problems: []string{"no controller"}, Zones: []status.Zone{{Name: "us/a", Dropped: 40}}})
	if err != nil || strings.Contains(broken.String(), "Nobody") {
		t.Errorf("drops whose ratios were not heard: %v\n%s", err, &broken)
	}
	err = printFleet(&trial, status.Status{
		Roles: []status.Role{{Report: status.Report{Place: "us/a", Shards: 0b101}}}, Limited: []live.Limited{{Shadow: true, Dropped: 40}},
	})
	if err != nil || !strings.Contains(trial.String(), "would be 40") || !strings.Contains(trial.String(), "us/a, 2 of 64 shards") {
		t.Errorf("a shadow rule, and part of a zone: %v\n%s", err, &trial)
	}
}
