package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/configurator/backtest"
)

// backtestTrace is 100 a second for the ten days that end at the last midnight.
func backtestTrace(t *testing.T) (path string, start time.Time) {
	start = time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -10)
	var text strings.Builder
	text.WriteString("time,requests\n")
	for hour := range 240 {
		fmt.Fprintf(&text, "%s,360000\n", rfc3339(start.Add(time.Duration(hour)*time.Hour)))
	}
	return apptest.TempFile(t, "even.csv", text.String()), start
}

func backtestOutput(t *testing.T, args ...string) string {
	t.Helper()
	return launch(t, append([]string{"rlc", "backtest"}, args...)...).expectSuccess(t)
}

func TestBacktestOfATrace(t *testing.T) {
	trace, start := backtestTrace(t)
	if got, want := backtestOutput(t, "--trace", trace, "--scale", "0.125", "--csv"), "time,limit\n"+rfc3339(start.AddDate(0, 0, 7))+",15\n"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
	svg := filepath.Join(t.TempDir(), "out.svg")
	got := strings.Join(strings.Fields(backtestOutput(t, "--trace", trace, "--policy", "Forecast", "--svg", svg)), " ")
	if !strings.HasSuffix(got, "not from day 30. POLICY CLIPPED SLACK forecast 0.0000% 1.32 28-day peak times 1.3 0.0000% 1.30") {
		t.Errorf("got %s", got)
	}
	if drawn, err := os.ReadFile(svg); err != nil || !strings.Contains(string(drawn), "Backtest of even.csv") {
		t.Errorf("drew %.200s, %v", drawn, err)
	}
	got = backtestOutput(t, "--trace", trace, "--policy", "../../deploy/policies", "--service", "checkout", "--caller", "partner", "--scale", "2", "--json")
	var r backtest.Report
	if err := json.Unmarshal([]byte(got), &r); err != nil || r.Score != (backtest.Score{Clipped: 0.5, Slack: 0.5}) {
		t.Errorf("a quota of half the traffic: %s, %v", got, err)
	}
}

func TestBacktestOfHistoryAgreesWithItsTrace(t *testing.T) {
	trace, _ := backtestTrace(t)
	data := t.TempDir()
	importRows(t, data, trace, "--service", "maps", "--caller", "eats")
	if got, want := backtestOutput(t, "--data", data, "--service", "maps", "--caller", "eats", "--json"), backtestOutput(t, "--trace", trace, "--json"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	launch(t, "rlc", "backtest", "--data", data, "--service", "maps", "--caller", "nobody").expectFailure(t, "no traffic")
}

func TestBacktestRefusals(t *testing.T) {
	trace, _ := backtestTrace(t)
	for cause, args := range map[string][]string{
		"neither a file nor a kind": {"--policy", "forcast"},
		"needs a quota":             {"--policy", "fixed"},
		"choose one with --service": {"--policy", "../../deploy/policies"},
		"above 0":                   {"--scale", "0"},
		"would overwrite":           {"--svg", trace},
		"want 1m to 24h":            {"--interval", "1s"},
	} {
		launch(t, append([]string{"rlc", "backtest", "--trace", trace}, args...)...).expectFailure(t, cause)
	}
}
