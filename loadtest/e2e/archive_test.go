//go:build e2e

package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/streams/polltest"
)

// served is what became of one caller's requests.
type served struct{ Offered, Admitted int }

// One run holds every fault, since Kafka is slow to start. Its outage begins
// before t.Parallel, so the other tests run during it.
func TestEveryRequestReachesHistoryOnce(t *testing.T) {
	statistical(t)
	const (
		limit  = 100
		outage = time.Minute
		loaded = 40 // seconds of the outage under overload
	)
	kafka := startBroker(t)
	f, _ := bareFleet(t)
	data := t.TempDir()
	aggregators := []*process{f.aggregator("us/a", 0, 1), f.aggregator("us/a", 0, 1)}
	archiver := f.role(slices.Concat([]string{"archiver"}, kafka.login("scram-sha-512"))...)
	history := f.role(slices.Concat([]string{"history", "serve", "--data", data}, kafka.login("plain"))...)
	f.apply(capacityRule(limit))
	waitReady(aggregators[0], aggregators[1], f.controller("us"), archiver, history)
	proxies := f.proxies("maps", "us/a", "us/a")
	overload := func() *traffic {
		return send(t, stream("eats", proxies[0], "eats", 220), stream("eats", proxies[1], "eats", 80), stream("rides", proxies[1], "rides", 20))
	}
	want := map[string]served{}
	tally := func(r load.Report) load.Report {
		for _, caller := range []string{"eats", "rides"} {
			total := r.Series(caller).Total()
			want[caller] = served{want[caller].Offered + total.Sent, want[caller].Admitted + total.OK}
		}
		return r
	}

	// Each role crashes in turn, with records flowing.
	tr := overload()
	for i, p := range []*process{archiver, history, aggregators[0]} {
		tr.runUntil(5 + i)
		p.kill()
		p.start()
	}
	tr.runUntil(9)
	kafka.kill()
	back := time.Now().Add(outage)
	tally(tr.stopAt(9))
	quiet := time.Now()
	t.Parallel()
	time.Sleep(time.Until(quiet.Add(2 * time.Second))) // the range to replay begins with a second of its own

	// The archiver crashes again, holding records that Kafka never took, and a
	// second copy joins it.
	tr = overload()
	overflowing := overflow(t, kafka)
	tr.runUntil(loaded / 2)
	if lag := archiver.metric("grl_archive_lag_seconds", nil); lag < 10 {
		t.Errorf("grl_archive_lag_seconds = %v with Kafka down", lag)
	}
	archiver.kill()
	archiver.start()
	second := f.role("archiver", "--kafka", kafka.plain)
	from, during := tr.run.Started, tally(tr.stopAt(loaded))
	wantAdmitted(t, "with Kafka down", during.Series("eats"), warmUp, loaded, limit)
	overflowing.terminate()

	time.Sleep(time.Until(back))
	kafka.start()
	waitReady(archiver, second)

	// The last second is still open when everything that holds it stops.
	last := time.Now()
	tally(overload().stopAt(1))
	for _, p := range slices.Concat([]*process{proxies[0].process, proxies[1].process}, aggregators) {
		p.terminate()
	}
	wantExported(t, data, want)
	if lost := archiver.metric("grl_archive_lost_records_total", nil) + second.metric("grl_archive_lost_records_total", nil); lost != 0 {
		t.Errorf("the archivers report %v lost records", lost)
	}
	archiver.terminate()
	history.terminate()
	wantExported(t, data, want)

	must(t, os.RemoveAll(data))
	history.start()
	history.waitReady()
	wantExported(t, data, want)

	wantReplayed(t, kafka, capacityRule(limit), from, last.Add(-time.Second), during.Series().Total())
	for _, p := range []*process{archiver, history} {
		if log, err := os.ReadFile(p.log.Name()); err != nil || strings.Contains(string(log), kafkaPassword) {
			t.Errorf(noExcuse+"the log of %s shows the password, or is unreadable: %v", p.args[0], err)
		}
	}
}

// overflow returns a standalone whose stream has overflowed for want of Kafka,
// and which has said so.
func overflow(t *testing.T, down *broker) *process {
	t.Helper()
	f, standalone := standaloneFleet(t, "--kafka", down.plain, "--kafka-topic", "overflow", "--archive-max-age", "1s")
	proxy := f.proxies("maps", "eu/a")[0]
	defer proxy.terminate()
	polltest.Within(t, patience, func() error {
		if standalone.metric("grl_archive_lost_records_total", nil) == 0 || !strings.Contains(standalone.logTail(), `level=ERROR msg="the archive stream overflowed`) {
			return errors.New("no loss is counted and logged")
		}
		return nil
	})
	return standalone
}

// wantExported waits for grl history export to add up to what clients saw.
func wantExported(t *testing.T, data string, want map[string]served) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		out, err := command(t, binary, "history", "export", "--data", data, "--service", "maps").Output()
		if err != nil {
			return fmt.Errorf("grl history export: %w", err)
		}
		rows, err := csv.NewReader(strings.NewReader(string(out))).ReadAll()
		must(t, err)
		got := map[string]served{}
		for _, row := range rows[1:] {
			cell := func(column string) string { return row[slices.Index(rows[0], column)] }
			offered, err := strconv.Atoi(cell("offered"))
			must(t, err)
			admitted, err := strconv.Atoi(cell("admitted"))
			must(t, err)
			got[cell("caller")] = served{got[cell("caller")].Offered + offered, got[cell("caller")].Admitted + admitted}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("history has %+v; clients saw %+v", got, want)
		}
		return nil
	})
	t.Logf("history has %+v", want)
}

func wantReplayed(t *testing.T, kafka *broker, rules string, from, to time.Time, recorded load.Tally) {
	t.Helper()
	out := grl(t, slices.Concat([]string{
		"replay", "--json", "--rules", rulesFile(t, rules), "--from", from.Format(time.RFC3339), "--to", to.Format(time.RFC3339),
	}, kafka.login("scram-sha-512"))...)
	var replayed struct{ Offered, Dropped float64 }
	must(t, json.Unmarshal([]byte(out), &replayed))
	off := replayed.Dropped/float64(recorded.Dropped) - 1
	t.Logf("replay: %.0f of %.0f dropped; recorded: %d of %d (%+.1f%%)", replayed.Dropped, replayed.Offered, recorded.Dropped, recorded.Sent, 100*off)
	if replayed.Offered != float64(recorded.Sent) || math.Abs(off) > 0.03 {
		t.Error("the replay is not the same traffic with the same drops, within 3%")
	}
}
