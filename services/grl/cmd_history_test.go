package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// dailyTrace writes a trace that has a request a second on some days before today.
func dailyTrace(t *testing.T, daysAgo ...int) string {
	text := "time,requests\n"
	for _, days := range daysAgo {
		text += time.Now().UTC().AddDate(0, 0, -days).Format(time.DateOnly) + ",86400\n"
	}
	return apptest.TempFile(t, "trace.csv", text)
}

func runHistory(t *testing.T, data string, args ...string) *launched {
	t.Helper()
	l := launch(t, append(append([]string{"history"}, args...), "--data", data)...)
	l.expectSuccess(t)
	return l
}

func importRows(t *testing.T, data string, args ...string) (r importReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(runHistory(t, data, append([]string{"import", "--json"}, args...)...).stdout.String()), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestImportAndExportWorkBesideARunningHistory(t *testing.T) {
	t.Parallel()
	data, server := t.TempDir(), natstest.Start(t)
	serve := []string{"history", "serve", "--data", data, "--listen", anyPort, "--nats", server.URL()}
	l := launch(t, serve...)
	l.awaitReadyz(t, http.StatusOK)
	launch(t, serve...).expectFailure(t, "another process is writing")

	args := []string{dailyTrace(t, 3, 2), "--service", "maps", "--caller", "=eats"}
	if r := importRows(t, data, args...); r.Added != 2 || r.Requests != 172800 {
		t.Errorf("the first import: %+v", r)
	}
	before := runHistory(t, data, "export", "--service", "maps").stdout.String()
	if r := importRows(t, data, args...); r.Unchanged != 2 || r.Added+r.Replaced != 0 {
		t.Errorf("the second import: %+v", r)
	}
	after := runHistory(t, data, "export", "--service", "maps").stdout.String()
	if before != after || strings.Count(after, "T00:00:00Z,'=eats,unknown,86400,86400,0,0,86400\n") != 2 {
		t.Errorf("exported\n%sand then\n%s", before, after)
	}
	importRows(t, data, append(args, "--zone", "eu/a")...)
	if sum := runHistory(t, data, "export", "--service", "maps", "--json").stdout.String(); strings.Count(sum, `"caller":"=eats","procedure":"unknown","offered":172800,`) != 2 {
		t.Errorf("two zones gave\n%s", sum)
	}

	nc, err := nats.Connect(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	if services, err := historyapi.New(nc).Services(t.Context()); err != nil || len(services) != 1 || services[0].Name != "maps" {
		t.Errorf("the running history has %v, %v", services, err)
	}
	const counted = `grl_history_queries_total{outcome="answered",query="services"} 1`
	polltest.Until(t, counted, func() bool {
		_, body := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+"/metrics")
		return strings.Contains(body, counted)
	})
	l.terminate(t)
}

func TestAnOldTraceKeepsItsDatesUnlessShifted(t *testing.T) {
	t.Parallel()
	data, old := t.TempDir(), dailyTrace(t, 400, 399)
	wantRows := func(n int, args ...string) {
		t.Helper()
		out := runHistory(t, data, append([]string{"export", "--service", "maps"}, args...)...).stdout.String()
		if strings.Count(out, ",86400,86400,") != n {
			t.Errorf("want %d rows from export %v, got\n%s", n, args, out)
		}
	}
	runHistory(t, data, "import", old, "--service", "maps").stderr.Await(t, "keeps its dates.*--shift")
	wantRows(2, "--to", "398d")
	if r := importRows(t, data, old, "--service", "maps", "--shift", "--replace"); r.Added != 2 || r.ShiftedWeeks != 56 {
		t.Errorf("shifted: %+v", r)
	}
	wantRows(2)
	wantRows(2, "--from", "10d")
	launch(t, "history", "import", dailyTrace(t, -3, -4), "--service", "maps", "--data", data).expectFailure(t, "in the future; give --shift")
}

func TestAnExportOfNothingSaysWhy(t *testing.T) {
	t.Parallel()
	data, absent := t.TempDir(), filepath.Join(t.TempDir(), "absent")
	importRows(t, data, dailyTrace(t, 3, 2), "--service", "maps")
	for args, cause := range map[string]string{
		"--service mpas":                   `no service "mpas"; it has maps`,
		"--service maps --from 1h":         "no traffic in that range; its history runs from",
		"--service maps --caller rides":    `no traffic from caller "rides"`,
		"--service maps --from 1h --to 2h": "the range is empty",
		"--service maps --step 10ms":       "whole seconds",
		"--service maps --data " + absent:  "there is no history here",
	} {
		launch(t, strings.Fields(fmt.Sprintf("history export --data %s %s", data, args))...).expectFailure(t, cause)
	}
	if _, err := os.Stat(absent); err == nil {
		t.Error("an export created its folder")
	}
}
