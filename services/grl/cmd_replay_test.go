package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/kafka"
	"github.com/grl/grl/streams/kafka/kafkatest"
	"github.com/grl/grl/streams/natstest"
)

// replayFiles returns a limit of 10 on maps, and 20 seconds of 30 requests.
func replayFiles(t *testing.T) (rules, trace string) {
	t.Helper()
	return tempRuleFile(t, "service: maps\nrules: [{name: cap, limit: 10}]"),
		apptest.TempFile(t, "trace.csv", "time,requests\n2026-03-03T18:00:00Z,300\n2026-03-03T18:00:10Z,300\n")
}

type replayed struct{ Offered, Admitted, Dropped int }

func replayJSON(t *testing.T, args ...string) (r replayed, stderr string) {
	t.Helper()
	l := launch(t, append([]string{"replay", "--json"}, args...)...)
	if status := l.wait(); status != 0 || json.Unmarshal([]byte(l.stdout.String()), &r) != nil {
		t.Fatalf("status %d, stdout %q, stderr:\n%s", status, &l.stdout, &l.stderr)
	}
	return r, l.stderr.String()
}

func TestReplayOfATrace(t *testing.T) {
	rules, trace := replayFiles(t)
	r, stderr := replayJSON(t, "--rules", rules, "--trace", trace, "--service", "maps", "--scale", "10")
	if r.Offered != 6000 || r.Admitted < 180 || r.Admitted > 220 || r.Dropped != 6000-r.Admitted || !strings.Contains(stderr, "replaying") {
		t.Errorf("got %+v, and logged %s", r, stderr)
	}
	if !strings.Contains(stderr, "rows of up to 10s, which are spread evenly") {
		t.Errorf("no warning of hidden bursts in %s", stderr)
	}
	if r, stderr = replayJSON(t, "--rules", rules, "--trace", trace, "--service", "pay"); r.Admitted != 600 || !strings.Contains(stderr, "no rule for service") {
		t.Errorf("another service gave %+v, and logged %s", r, stderr)
	}
}

func TestReplayFromKafka(t *testing.T) {
	rules, _ := replayFiles(t)
	cfg, second := kafkatest.Start(t), time.Now().Add(-time.Hour)
	kafkatest.WriteEntries(t, cfg, kafka.Entry{Key: "us/a", Time: second, Value: []byte("\xff")})
	kafkatest.Write(t, cfg, &wire.Record{Version: wire.Version, Source: "a", Zone: "us/a", Shards: 1, Second: second.Unix(), Services: []*wire.ServiceRecord{
		{Service: "maps", Buckets: []*wire.BucketRecord{{Caller: "eats\x1b[2J", Procedure: "/geo\u202ecode", Offered: 5, Dropped: 2}}},
	}})
	args := []string{"replay", "--rules", rules, "--kafka", cfg.Brokers[0], "--from", "2h"}

	l := launch(t, args...)
	status, out := l.wait(), l.stdout.String()
	for _, want := range []string{"offset 0", "RECORDED DROPS", "cap", `/geo\u202ecode`} {
		if status != 0 || !strings.Contains(out, want) || strings.Contains(out, "\x1b") {
			t.Errorf("want %q; got status %d and\n%s%s", want, status, out, &l.stderr)
		}
	}
	slice := filepath.Join(t.TempDir(), "slice.jsonl")
	launch(t, "replay", "--kafka", cfg.Brokers[0], "--from", "2h", "--save", slice).expectSuccess(t)
	if got, want := replayReport(t, "--rules", rules, "--trace", slice), replayReport(t, args[1:]...); got != want {
		t.Errorf("the slice gave\n%swant\n%s", got, want)
	}
	launch(t, append(args, "--to", "90m")...).expectFailure(t, "no data in the range")
}

func TestReplayToATarget(t *testing.T) {
	_, trace := replayFiles(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Rpc-Caller") == "eats" && r.URL.Path == "/geocode" {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	r, _ := replayJSON(t, "--trace", trace, "--service", "maps", "--caller", "eats", "--procedure", "/geocode", "--scale", "0.1", "--target", server.URL, "--speed", "100")
	if r != (replayed{Offered: 60, Dropped: 60}) {
		t.Errorf("got %+v", r)
	}
}

func TestReplayRefusals(t *testing.T) {
	rules, trace := replayFiles(t)
	good := fmt.Sprintf("--rules\n%s\n--trace\n%s\n--service\nmaps\n", rules, trace)
	for cause, args := range map[string]string{
		"either --kafka or --trace": "--rules\n" + rules,
		"needs --service":           "--rules\n" + rules + "\n--trace\n" + trace,
		"give --rules":              "--service\nmaps\n--trace\n" + trace,
		"--scale 0":                 good + "--scale=0",
		"--speed needs --target":    good + "--speed=2",
		"a time ago":                good + "--from=tuesday",
		"the range is empty":        good + "--from=1h\n--to=2h",
		"from 2027-01-01T00:00:00Z": good + "--from=2027-01-01",
	} {
		launch(t, strings.Split("replay\n"+args, "\n")...).expectFailure(t, cause)
	}
}

// replayReport returns all that grl replay --json prints.
func replayReport(t *testing.T, args ...string) string {
	t.Helper()
	l := launch(t, append([]string{"replay", "--json"}, args...)...)
	l.expectSuccess(t)
	return l.stdout.String()
}

func TestALogGoesThroughHistoryItsExportsAndASlice(t *testing.T) {
	t.Parallel()
	rules, _ := replayFiles(t)
	var log strings.Builder
	for i, start := 0, time.Now().Add(-time.Hour); i < 300; i++ {
		at := start.Add(time.Duration(i/30*i/100) * time.Second).Format("02/Jan/2006:15:04:05 -0700")
		fmt.Fprintf(&log, `192.0.2.1 - %s [%s] "GET /orders/%d HTTP/1.1" %d 1`+"\n", []string{"=eats", "rides"}[i%2], at, i, []int{200, 200, 429}[i%3])
	}
	data, server := t.TempDir(), natstest.Start(t)
	if r := importRows(t, data, apptest.TempFile(t, "access.log", log.String()), "--service", "maps", "--route", "/orders/{id}"); r.Requests != 300 || r.Buckets != 2 {
		t.Fatalf("imported %+v", r)
	}
	launch(t, "history", "serve", "--data", data, "--listen", anyPort, "--nats", server.URL()).awaitReadyz(t, http.StatusOK)

	slice := filepath.Join(t.TempDir(), "slice.jsonl.gz")
	want := replayReport(t, "--rules", rules, "--service", "maps", "--data", data)
	for _, args := range [][]string{{"--service", "maps", "--nats", server.URL(), "--save", slice}, {"--trace", slice}} {
		if got := replayReport(t, append(args, "--rules", rules)...); got != want {
			t.Errorf("%s gave\n%swant\n%s", args, got, want)
		}
	}
	launch(t, "replay", "--service", "maps", "--data", data, "--from", "1m", "--save", slice).expectFailure(t, "no data in the range")
	launch(t, "replay", "--service", "pay", "--data", data, "--rules", rules).expectFailure(t, "it has maps")

	files := []string{slice}
	for _, flags := range [][]string{nil, {"--json"}, {"--by-zone", "--by-rule"}} {
		export := runHistory(t, data, append([]string{"export", "--service", "maps"}, flags...)...)
		files = append(files, apptest.TempFile(t, "export", export.stdout.String()))
	}
	for _, file := range files {
		got := replayReport(t, "--rules", rules, "--service", "maps", "--trace", file)
		if !strings.Contains(got, `"name":"=eats","offered":150,`) || !strings.Contains(got, `"recorded_dropped":100`) || !strings.Contains(got, `"missing_seconds":0`) {
			t.Errorf("%s gave %s", file, got)
		}
		if r := importRows(t, t.TempDir(), file, "--service", "maps"); r.Requests != 300 || r.Buckets != 2 {
			t.Errorf("%s was imported as %+v", file, r)
		}
	}
}
