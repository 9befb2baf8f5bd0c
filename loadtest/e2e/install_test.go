//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/demo"
)

func TestTheInstalledBinaryRunsTheDemo(t *testing.T) {
	statistical(t)
	cmd, temp := command(t, binary, "demo", "--json"), t.TempDir()
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	began := time.Now()
	out := output(t, cmd)
	took := time.Since(began)

	var report demo.Report
	must(t, json.Unmarshal([]byte(out), &report))
	t.Logf("ran for %.1f s\n%s", took.Seconds(), report)
	if took > time.Minute {
		t.Error("want it to end within a minute")
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind %v, error %v", left, err)
	}

	// By its last second, each phase has settled.
	end := 0
	for _, phase := range report.Phases {
		end += phase.Seconds
		last, want := report.Seconds[end-1], min(phase.Rate, 30_000)
		if end == len(report.Seconds) {
			want = phase.Rate // the controllers have stopped
		}
		if !about(float64(last.Offered), phase.Rate) || !about(float64(last.Admitted), want) {
			t.Errorf("%s ended with %+v, want about %.0f of %.0f admitted\n%s", phase.Name, last.Counts, want, phase.Rate, out)
		}
	}
	if report.FirstDropSeconds == nil || report.FailOpenSeconds == nil || *report.FailOpenSeconds > 6 {
		t.Error("want drops in the surge, and every limiter failing open within 6 s of the controllers' stop")
	}
}

func TestAnotherModuleCanImportEnforcement(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/consumer")))
	writeFile(t, filepath.Join(dir, "go.mod"), fmt.Sprintf("module consumer\n\ngo 1.26.0\n\nrequire %[1]s v0.0.0\n\nreplace %[1]s => %[2]q\n", module, checkout))
	// With the checkout's sums and the modules that grl was built from, the build
	// needs no network.
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	must(t, err)
	writeFile(t, filepath.Join(dir, "go.sum"), string(sums))
	build := command(t, "go", "build", "-C", dir, "-mod=mod", "-o", "consumer", ".")
	build.Env = append(build.Env, "GOPROXY=off")
	output(t, build)

	f, _ := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(0)))
	if got, want := output(t, command(t, filepath.Join(dir, "consumer"), f.nats)), "dropped by capacity\n"; got != want {
		t.Errorf("the program printed %q, want %q", got, want)
	}
}

func TestTheLoadCommandMeasuresALimit(t *testing.T) {
	t.Parallel()
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(0)))
	proxies := f.proxies("maps", "us/a", "eu/a")
	out := grl(t, "load", "--target", proxies[0].url, "--target", proxies[1].url, "--caller", "eats", "--rate", "20", "--for", "6s", "--json")

	var report struct {
		Seconds []struct{ Sent, Dropped int }
	}
	must(t, json.Unmarshal([]byte(out), &report))
	if s := report.Seconds; len(s) != 6 || s[5].Sent != 20 || s[5].Dropped != 20 {
		t.Errorf("seconds = %+v, want 6, and all 20 requests of the last dropped", s)
	}
}
