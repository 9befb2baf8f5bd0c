package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grl/grl/loadtest/sim"
	"github.com/grl/grl/services/internal/apptest"
)

func simText(t *testing.T, args ...string) string {
	t.Helper()
	return launch(t, append([]string{"sim"}, args...)...).expectSuccess(t)
}

func simJSON(t *testing.T, args ...string) (c sim.Comparison) {
	t.Helper()
	if err := json.Unmarshal([]byte(simText(t, append(args, "--json")...)), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSimPrintsLawsSideBySideAndDrawsThem(t *testing.T) {
	image := filepath.Join(t.TempDir(), "fair.svg")
	args := []string{"fair", "--law", "grl,formula", "--svg", image}
	c, text := simJSON(t, args...), strings.Join(strings.Fields(simText(t, args...)), " ")
	for _, want := range []string{
		fmt.Sprintf("grl formula excess, limit-seconds %.2f %.2f", c.Laws[0].Excess, c.Laws[1].Excess),
		fmt.Sprintf("3 light / grl %.1f %.1[1]f 0.00%%", c.Laws[0].Streams[2].Offered),
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
	if svg, err := os.ReadFile(image); err != nil || !strings.Contains(string(svg), ">admitted by formula<") {
		t.Errorf("got %v and %s", err, svg)
	}
}

func TestSimSeedsGiveTheMean(t *testing.T) {
	excess := func(args ...string) float64 { return simJSON(t, append(args, "fair")...).Laws[0].Excess }
	a, b, mean := excess("--seed=7"), excess("--seed=8"), excess("--seed=7", "--seeds=2")
	if a == b || math.Abs(mean-(a+b)/2) > 1e-9 {
		t.Errorf("%v is given as the mean of %v and %v", mean, a, b)
	}
}

func TestSimPlaysATraceWithoutAScenario(t *testing.T) {
	path := apptest.TempFile(t, "t.csv", "time,requests\n2024-01-01 00:00,600\n2024-01-01 00:01,600\n2024-01-01 00:03,600\n")
	c := simJSON(t, "--trace", path, "--limit", "6000/min", "--scale", "2", "--clients", "6")
	offered := math.Round(c.Laws[0].Offered * float64(c.Seconds))
	if c.Limit != 100 || c.Clients != 6 || c.Seconds != 235 || offered != 175*20 || !strings.Contains(fmt.Sprint(c.Notes), "no data for 1m0s") {
		t.Errorf("got %+v", c)
	}
}

func TestSimRunsAPrintedScenarioAsItRunsTheStandardOne(t *testing.T) {
	if list := simText(t, "--list"); strings.Count(list, "\n") != 1+len(sim.BuiltIn()) || !strings.Contains(list, "share a limit fairly") {
		t.Errorf("the list is:\n%s", list)
	}
	path := apptest.TempFile(t, "fair.yaml", simText(t, "fair", "--print"))
	if got, want := simText(t, path), simText(t, "fair"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestSimUnalignedMovesASurgeInsideASecond(t *testing.T) {
	path := apptest.TempFile(t, "s.yaml", "limit: 100\nduration: 8s\ntraffic: {rate: 0, steps: {at: 6s, rate: 900}}")
	if aligned, late := simJSON(t, path).Laws[0], simJSON(t, path, "--unaligned").Laws[0]; late.Offered >= aligned.Offered {
		t.Errorf("offered %v, and %v when the surge starts later", aligned.Offered, late.Offered)
	}
}

func TestSimNamesCannotSteerTheTerminal(t *testing.T) {
	path := apptest.TempFile(t, "s.yaml", `{about: "\e[2J", limit: 5, duration: 6s, traffic: [{rate: 1, caller: "\e[2J"}, {rate: 1}]}`)
	if text := simText(t, path); strings.Count(text, `\x1b[2J`) != 2 {
		t.Errorf("got %q", text)
	}
}

func TestSimMistakesNameTheirCause(t *testing.T) {
	for args, cause := range map[string]string{
		"":                         "name a scenario",
		"--trace t.csv":            "--trace and --limit",
		"serge":                    "neither a file nor a standard scenario",
		"serge --print":            "not a standard scenario",
		".":                        "is a folder",
		"fair --law grl,leaky":     "token-bucket",
		"fair --seeds 0":           "--seeds 0",
		"fair --clients 0":         "--clients 0",
		"fair --clients 200001":    "to 200000",
		"fair --limit 0":           "at least 1 a second",
		"fair --limit 1.500":       "ambiguous",
		"fair --duration 3s":       "nothing to score",
		"fair --duration 200h":     "up to 168h",
		"fair --scale 2":           "--scale needs --trace",
		"fair --scale NaN":         "--scale NaN",
		"fair --trace nowhere.csv": "nowhere.csv",
	} {
		launch(t, strings.Fields("sim "+args)...).expectFailure(t, cause)
	}
}

func TestSimDrawsOverNoInput(t *testing.T) {
	const text = "time,requests\n2024-01-01 00:00,600\n2024-01-01 00:01,600\n"
	trace := apptest.TempFile(t, "t.csv", text)
	launch(t, "sim", "--trace", trace, "--limit", "5", "--svg", trace).expectFailure(t, "would overwrite")
	if kept, err := os.ReadFile(trace); err != nil || string(kept) != text {
		t.Errorf("the trace is now %.60q, %v", kept, err)
	}
}
