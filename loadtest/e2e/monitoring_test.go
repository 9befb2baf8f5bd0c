//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/grl/grl/streams/embedded"
	"github.com/grl/grl/streams/kafka/kafkatest"
	"github.com/grl/grl/streams/polltest"
)

// At 100 a second from eats, one rule drops and the other would drop more.
const dropAndShadow = `service: maps
rules:
  - {name: capacity, limit: 50}
  - {name: trial, callers: [eats], limit: 20, mode: shadow}
  - {name: daily, callers: [batch], quota: 100/day}
`

func TestEveryRoleCanBeWatched(t *testing.T) {
	t.Parallel()
	server, err := embedded.Start(embedded.Config{DataDir: t.TempDir(), MonitorListen: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(server.Close)
	f, monitor, kafka := newFleet(t, server.URL()), server.MonitorAddr(), kafkatest.Start(t).Brokers[0]
	policies := rulesFile(t, approvalPolicy)

	aggregator, controller := f.aggregator("us/a", 0, 1), f.controller("us")
	archiver := f.role("archiver", "--kafka", kafka)
	history := f.role("history", "serve", "--data", t.TempDir(), "--kafka", kafka)
	gateway := f.role("gateway", "--zone", "us/a", "--grpc-listen", freeAddr(t))
	console := f.role("console")
	f.apply(dropAndShadow)
	sidecar := f.proxies("maps", "us/a")[0]
	send(t, stream("eats", sidecar, "eats", 100))
	history.waitReady()
	configurator := f.role("rlc", "run", "--policies", policies)
	apart, standalone := standaloneFleet(t, "--rules", rulesFile(t, dropAndShadow), "--policies", policies, "--kafka", kafkatest.Start(t).Brokers[0])
	roles := []*process{aggregator, controller, archiver, history, gateway, console, sidecar.process, configurator, standalone}
	prometheus := startPrometheus(t, roles)
	waitReady(roles...)

	wantServices(t, f.nats, "proxy", "gateway", "aggregator", "controller", "archiver", "history", "configurator", "console")
	wantServices(t, apart.nats, "rule-files", "aggregator", "controller", "archiver", "history", "configurator", "console")
	wantConnections(t, monitor, "grl proxy us/a maps", "grl gateway us/a", "grl aggregator us/a 0/1", "grl controller us",
		"grl archiver", "grl history", "grl configurator", "grl console")
	if out := grl(t, "status", "--nats", f.nats, "--monitor", monitor); !strings.HasSuffix(out, "The fleet is well.\n") {
		t.Errorf("with every role running:\n%s", out)
	}

	prometheus.wantData(slices.Concat(dashboardQueries(t), prometheus.alertSelectors()))
	prometheus.wantDocumented()

	controller.kill()
	archiver.kill()
	status := command(t, binary, "status", "--json", "--nats", f.nats, "--monitor", monitor)
	out, _ := status.Output() // the exit status is checked below
	var found struct{ Problems []string }
	must(t, json.Unmarshal(out, &found))
	for _, want := range []string{"region us has no controller", "no archiver is running"} {
		if status.ProcessState.ExitCode() != 1 || !slices.ContainsFunc(found.Problems, func(p string) bool { return strings.HasPrefix(p, want) }) {
			t.Errorf("want exit status 1 and %q, got %v and %q", want, status.ProcessState, found.Problems)
		}
	}
}

func TestTheAlertsPassPromtoolAndHaveARunbook(t *testing.T) {
	t.Parallel()
	output(t, command(t, "promtool", "check", "config", "--lint-fatal", inCheckout(t, "deploy/prometheus/prometheus.yaml")))
	output(t, command(t, "promtool", "test", "rules", inCheckout(t, "deploy/prometheus/alerts_test.yaml")))

	runbook, tests := readCheckout(t, "docs/guides/runbook.md"), readCheckout(t, "deploy/prometheus/alerts_test.yaml")
	alerts := strings.Split(readCheckout(t, "deploy/prometheus/alerts.yaml"), "- alert: ")[1:]
	if entries := strings.Count(runbook, "\n## GRL"); entries != len(alerts) || entries == 0 {
		t.Errorf("%d alerts, and %d entries in the runbook", len(alerts), entries)
	}
	for _, alert := range alerts {
		name := strings.Fields(alert)[0]
		if !strings.Contains(runbook, "\n## "+name+"\n") || !strings.Contains(alert, "docs/guides/runbook.md#"+strings.ToLower(name)+"\n") {
			t.Errorf("%s does not link to an entry of its own in the runbook", name)
		}
		if !regexp.MustCompile(name + `\b`).MatchString(tests) {
			t.Errorf("%s has no test", name)
		}
	}
}

func inCheckout(t testing.TB, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", path))
	must(t, err)
	return path
}

func readCheckout(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(inCheckout(t, path))
	must(t, err)
	return string(data)
}

// wantServices requires info and stats from each role.
func wantServices(t *testing.T, server string, roles ...string) {
	t.Helper()
	nc, err := nats.Connect(server)
	must(t, err)
	defer nc.Close()
	ask := func(subject string, into any) error {
		msg, err := nc.Request(subject, nil, patience)
		if err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
		return json.Unmarshal(msg.Data, into)
	}
	for _, role := range roles {
		polltest.Within(t, patience, func() error {
			var info micro.Info
			var stats micro.Stats
			if err := errors.Join(ask("$SRV.INFO.grl-"+role, &info), ask("$SRV.STATS.grl-"+role, &stats)); err != nil {
				return err
			}
			if info.Description == "" || len(stats.Endpoints) != 1 || !bytes.Contains(stats.Endpoints[0].Data, []byte(`"grl_`)) {
				return fmt.Errorf("want a description in %+v, and metrics in %+v", info, stats)
			}
			return nil
		})
	}
}

// wantConnections requires the server to have just these.
func wantConnections(t *testing.T, monitor string, want ...string) {
	t.Helper()
	slices.Sort(want)
	polltest.Within(t, patience, func() error {
		resp, err := adminClient.Get("http://" + monitor + "/connz")
		must(t, err)
		defer resp.Body.Close()
		var page struct{ Connections []struct{ Name string } }
		must(t, json.NewDecoder(resp.Body).Decode(&page))
		var names []string
		for _, c := range page.Connections {
			names = append(names, c.Name)
		}
		if slices.Sort(names); !slices.Equal(names, want) {
			return fmt.Errorf("connections = %q, want %q", names, want)
		}
		return nil
	})
}

// dashboardQueries returns each panel's expressions, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(readCheckout(t, "deploy/grafana/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$service", "maps", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

// A scraper is Prometheus, with the shipped alerts loaded.
type scraper struct{ *process }

func startPrometheus(t *testing.T, targets []*process) scraper {
	t.Helper()
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n- job_name: grl\n  static_configs:\n", inCheckout(t, "deploy/prometheus/alerts.yaml"))
	for _, p := range targets {
		config += fmt.Sprintf("  - targets: [%q]\n", p.admin)
	}
	path, addr := filepath.Join(t.TempDir(), "prometheus.yaml"), freeAddr(t)
	writeFile(t, path, config)
	return scraper{startProgram(t, "prometheus", addr, "--config.file", path, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr)}
}

func (s scraper) api(path string, data any) error {
	body, err := s.get("/api/v1/" + path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, &struct{ Data any }{data})
}

// wantData requires a result from each query, which a wrong name or label would not give.
func (s scraper) wantData(queries []string) {
	s.t.Helper()
	for _, query := range queries {
		polltest.Within(s.t, patience, func() error {
			var data struct{ Result []json.RawMessage }
			if err := s.api("query?query="+url.QueryEscape(query), &data); err != nil || len(data.Result) > 0 {
				return err
			}
			return fmt.Errorf("no data for %s", query)
		})
	}
	s.t.Logf("%d queries have data", len(queries))
}

var (
	notASeries = regexp.MustCompile(`\b(by|on|without|ignoring) \([^)]*\)|\b(and|or|unless|offset)\b`)
	selector   = regexp.MustCompile(`\b[a-zA-Z_]\w*(\{[^}]*\}|\s*\()?`)
)

// alertSelectors returns the series that the alerts read, with their labels.
func (s scraper) alertSelectors() (selectors []string) {
	s.t.Helper()
	var data struct {
		Groups []struct{ Rules []struct{ Query string } }
	}
	polltest.Within(s.t, patience, func() error { return s.api("rules", &data) })
	for _, group := range data.Groups {
		for _, rule := range group.Rules {
			words := selector.FindAllString(notASeries.ReplaceAllString(rule.Query, ""), -1)
			selectors = append(selectors, slices.DeleteFunc(words, func(w string) bool { return strings.HasSuffix(w, "(") })...)
		}
	}
	if len(selectors) == 0 {
		s.t.Fatal("Prometheus loaded no alerts")
	}
	return selectors
}

// wantDocumented requires every scraped metric of ours to be in the reference.
func (s scraper) wantDocumented() {
	s.t.Helper()
	var names []string
	must(s.t, s.api("label/__name__/values", &names))
	documented := regexp.MustCompile(`grl_\w+`).FindAllString(readCheckout(s.t, "docs/reference/metrics.md"), -1)
	for _, name := range names {
		if strings.HasPrefix(name, "grl_") && !slices.Contains(documented, name) {
			s.t.Errorf("docs/reference/metrics.md lacks %s", name)
		}
	}
}
