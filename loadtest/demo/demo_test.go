package demo

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

var quiet = slog.New(slog.DiscardHandler)

// The full script, with the controllers' stop, is run by the e2e tests.
func TestASurgeIsLimited(t *testing.T) {
	script := Script{Limit: 3000, LimitersPerZone: 2, Phases: []Phase{
		{Name: "calm", Rate: 1000, Seconds: 1},
		{Name: "surge", Rate: 30_000, Seconds: 4},
	}}
	var out strings.Builder
	report, err := Run(t.Context(), script, NewDisplay(&out, script), quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("\n%s\n%s", &out, report)

	if calm := report.Phases[0]; calm.Offered == 0 || calm.dropped() != 0 {
		t.Errorf("calm: %+v, want traffic and no drops", calm)
	}
	if last := report.Seconds[4]; last.DropRatio < 0.8 || last.Admitted == 0 {
		t.Errorf("last second: %+v, want about nine tenths dropped", last)
	}
	if report.FirstDropSeconds == nil || report.FailOpenSeconds != nil {
		t.Error("want a first drop, and no failing open")
	}
	if got := strings.Count(out.String(), "  surge\n"); got != 4 || strings.Contains(out.String(), "\x1b") {
		t.Errorf("got %d lines for the surge, want 4 with no escape codes", got)
	}
}

type displayFunc func([]Sample) error

func (f displayFunc) Show(samples []Sample) error { return f(samples) }

func TestAnInterruptedRunLeavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, Surge(), displayFunc(func([]Sample) error { cancel(); return nil }), quiet)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want it cancelled", err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind %v, error %v", left, err)
	}
}

// played returns the samples of a script in which admitted gives the rate
// admitted at each moment, and every limiter fails open at the end.
func played(script Script, admitted func(at time.Duration, offered float64) float64) []Sample {
	var samples []Sample
	for _, phase := range script.Phases {
		for range phase.Seconds * samplesPerSecond {
			at := time.Duration(len(samples)) * sampleEvery
			s := Sample{End: at + sampleEvery, Phase: phase.Name}
			s.count(at, Counts{int(phase.Rate / samplesPerSecond), int(admitted(at, phase.Rate) / samplesPerSecond)})
			samples = append(samples, s)
		}
	}
	samples[len(samples)-1].FailingOpen = script.Limiters()
	return samples
}

func TestTheSummaryFollowsItsDefinitions(t *testing.T) {
	script := Script{Limit: 1000, LimitersPerZone: 1, Phases: []Phase{
		{Rate: 800, Seconds: 1}, {Rate: 5000, Seconds: 2}, {Rate: 800, Seconds: 1}, {Rate: 5000, Seconds: 2, StopControllers: true},
	}}
	r := summarise(script, played(script, func(at time.Duration, offered float64) float64 {
		if at >= 1500*time.Millisecond && at <= 4250*time.Millisecond {
			return offered / 5
		}
		return offered
	}))
	for name, pair := range map[string][2]float64{
		"first drop":             {*r.FirstDropSeconds, 0.5},
		"fail open":              {*r.FailOpenSeconds, 0.25},
		"excess of the surge":    {r.Phases[1].Excess, 2},
		"shortfall of the surge": {r.Phases[1].Shortfall, 0},
		"shortfall after it":     {r.Phases[2].Shortfall, 0.64},
	} {
		if got, want := pair[0], pair[1]; math.Abs(got-want) > 1e-9 {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
}

// A frame that wraps, scrolls or changes height would smear the next one.
func TestEveryFrameFitsTheTerminal(t *testing.T) {
	script := Surge()
	samples := played(script, func(at time.Duration, offered float64) float64 { return offered * float64(at/time.Second%2) })
	escapes := regexp.MustCompile("\x1b\\[[0-9;]*[a-zA-Z]")
	for _, size := range [][2]int{{minColumns, minRows}, {133, 50}} {
		var out strings.Builder
		c := newChart(&out, script, size[0], size[1])
		heights := map[int]bool{}
		for n := c.perColumn; n <= len(samples); n += c.perColumn {
			if err := c.Show(samples[:n]); err != nil {
				t.Fatal(err)
			}
			heights[c.drawn] = true
		}
		if len(heights) != 1 || c.drawn >= size[1] {
			t.Errorf("terminal %v: frames of heights %v", size, heights)
		}
		for line := range strings.SplitSeq(escapes.ReplaceAllString(out.String(), ""), "\n") {
			if utf8.RuneCountInString(line) >= size[0] {
				t.Fatalf("terminal %v: line too long: %q", size, line)
			}
		}
	}
}
