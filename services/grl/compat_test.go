package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/kafka/kafkatest"
)

var record = flag.Bool("record", false, "write today's API, commands and metrics to testdata/promised")

// broken returns the lines of a file in testdata/promised that today lacks.
// Each line is one thing that users may rely on, so the files only grow.
func broken(t *testing.T, name string, today []string) []string {
	t.Helper()
	path := filepath.Join("testdata", "promised", name)
	if *record {
		lines := slices.Compact(slices.Sorted(slices.Values(today)))
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.Split(strings.TrimSpace(string(data)), "\n")
	return slices.DeleteFunc(promised, func(line string) bool { return slices.Contains(today, line) })
}

func wantKept(t *testing.T, name string, today []string) {
	t.Helper()
	for _, line := range broken(t, name, today) {
		t.Errorf("promised in %s, and now gone or changed: %s", name, line)
	}
}

func TestPromisedCommands(t *testing.T) {
	wantKept(t, "commands.txt", commandLines("grl", newParser(new(cli), kong.NoDefaultHelp()).Model.Node))
}

// commandLines puts what a command requires beside its name, so that requiring
// more changes that line.
func commandLines(path string, node *kong.Node) []string {
	lines := []string{path}
	describe := func(name string, v *kong.Value) {
		if v.Required {
			lines[0] += " " + name
		}
		line := path + ": " + name
		if v.Flag != nil && !v.IsBool() {
			line += "=" + v.Default
		}
		lines = append(lines, line)
		if v.Enum != "" {
			for _, word := range v.EnumSlice() {
				lines = append(lines, fmt.Sprintf("%s: %s takes %q", path, name, word))
			}
		}
	}
	for i, arg := range node.Positional {
		describe(fmt.Sprintf("<%d:%s>", i+1, arg.Name), arg)
	}
	for _, f := range node.Flags {
		describe("--"+f.Name, f.Value)
		if f.Short != 0 {
			lines = append(lines, fmt.Sprintf("%s: -%c is --%s", path, f.Short, f.Name))
		}
	}
	for _, child := range node.Children {
		lines = append(lines, commandLines(path+" "+child.Name, child)...)
	}
	return lines
}

// A series that appears only after some event, such as a rollback, is not seen here.
func TestPromisedMetrics(t *testing.T) {
	t.Parallel()
	// Only a rule near its limit has a used ratio, so the test fills a written
	// rule with requests, and a generated one with imported history.
	data, lastMinute := t.TempDir(), time.Now().Truncate(time.Minute).Add(-time.Minute)
	trace := fmt.Sprintf("time,requests\n%s,600\n%s,600\n", rfc3339(lastMinute.Add(-time.Minute)), rfc3339(lastMinute))
	importRows(t, data, apptest.TempFile(t, "trace.csv", trace), "--service", "search")
	standalone := launchStandalone(t, data, "--kafka", kafkatest.Start(t).Brokers[0], "--rlc-interval", "1s",
		"--rules", tempRuleFile(t, "{service: maps, rules: [{name: all, limit: 1}]}"),
		"--policies", tempRuleFile(t, "{service: search, kind: fixed, quota: 10}"))
	client := []string{"--zone", "us/a", "--listen", anyPort, "--nats", standalone.stderr.Addr(t, "nats")}
	gateway := launch(t, append([]string{"gateway", "--grpc-listen", anyPort}, client...)...)
	proxy := launch(t, append([]string{"proxy", "--service", "maps", "--admin", anyPort, "--adaptive-concurrency",
		"--upstream", standalone.stderr.Addr(t, "admin")}, client...)...)
	processes := []*launched{proxy, gateway, standalone}
	for _, l := range processes {
		l.awaitReadyz(t, http.StatusOK)
	}
	refused, err := http.Post("http://"+standalone.stderr.Addr(t, "admin")+"/api/lift", "application/json", nil)
	if err != nil {
		t.Fatal(err)
	}
	refused.Body.Close()

	var today []string
	for deadline := time.Now().Add(apptest.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		apptest.Get(t, "http://"+gateway.stderr.Addr(t, "admin")+"/check/maps")
		for _, l := range processes {
			today = append(today, metricLines(t, l)...)
		}
		if !*record && len(broken(t, "metrics.txt", today)) == 0 {
			break
		}
	}
	wantKept(t, "metrics.txt", today)
	for _, l := range processes {
		l.terminate(t)
	}
}

func metricLines(t *testing.T, l *launched) (lines []string) {
	_, body := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+"/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for name, family := range families {
		if !strings.HasPrefix(name, "grl_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		lines = append(lines, fmt.Sprintf("%s{%s} %s", name, strings.Join(labels, ","), strings.ToLower(family.GetType().String())))
	}
	return lines
}
