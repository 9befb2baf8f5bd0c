package rulefiles

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

// rereadEvery is how long an edit may go unseen if it keeps a file's size and time.
const rereadEvery = 10 * time.Second

// A rig has real files and a real store, and steps the watcher by its own clock.
type rig struct {
	*testing.T
	dir     string
	server  *natstest.Server
	store   *rulestore.Store
	watcher *Watcher
	log     apptest.Output
	now     time.Time
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), server: natstest.Start(t), now: time.Unix(1e9, 0)}
	nc, err := bus.Connect(r.server.URL(), t.Name(), slog.New(slog.DiscardHandler))
	r.must(err)
	t.Cleanup(nc.Close)
	r.store, err = rulestore.New(nc, rulestore.Config{})
	r.must(err)
	return r
}

func (r *rig) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o750), os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r *rig) watch(name string) {
	r.Helper()
	var err error
	r.watcher, err = New(r.path(name), r.store, slog.New(slog.NewTextHandler(&r.log, nil)), prometheus.NewRegistry())
	r.must(err)
}

func (r *rig) pass(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); r.now = r.now.Add(yamlfile.PollEvery) {
		r.watcher.step(r.Context(), r.now)
	}
}

func (r *rig) stored() string {
	docs, err := r.store.List(r.Context())
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, doc := range docs {
		for _, e := range doc.Rules {
			words = append(words, fmt.Sprintf("%s/%s=%v", doc.Service, e.Name, e.Limit))
		}
	}
	return strings.Join(words, " ")
}

// within lets d pass, and then demands these rules.
func (r *rig) within(d time.Duration, want string) {
	r.Helper()
	if r.pass(d); r.stored() != want {
		r.Fatalf("the store holds %q, want %q; log:\n%s", r.stored(), want, &r.log)
	}
}

func (r *rig) wantMetrics(applied, refused, inStep float64) {
	r.Helper()
	w := r.watcher
	got := [3]float64{testutil.ToFloat64(w.reloads.WithLabelValues("applied")), testutil.ToFloat64(w.reloads.WithLabelValues("refused")), testutil.ToFloat64(w.inStep)}
	if want := [3]float64{applied, refused, inStep}; got != want {
		r.Errorf("applied, refused and in step are %v, want %v", got, want)
	}
}

func (r *rig) apply(source rulestore.Source, service string, rules ...schema.Rule) {
	r.Helper()
	_, err := r.store.Replace(r.Context(), schema.RuleSet{Service: service, Rules: rules}, rulestore.Change{Source: source})
	r.must(err)
}

func ruleFile(service string, limit int) string {
	return fmt.Sprintf("service: %s\nrules:\n  - name: r\n    limit: %d\n", service, limit)
}

func TestEachConfigMapSwapAppliesOnce(t *testing.T) {
	for _, watched := range []string{".", "maps.yaml"} {
		t.Run(watched, func(t *testing.T) {
			r := newRig(t)
			swap := func(n int) { // as the kubelet does it
				r.write(fmt.Sprintf("..v%d/maps.yaml", n), ruleFile("maps", n))
				r.must(os.Symlink(fmt.Sprint("..v", n), r.path("..data_tmp")), os.Rename(r.path("..data_tmp"), r.path("..data")),
					os.RemoveAll(r.path(fmt.Sprint("..v", n-1))))
			}
			swap(1)
			r.must(os.Symlink("..data/maps.yaml", r.path("maps.yaml")))
			r.watch(watched)
			r.within(yamlfile.PollEvery, "maps/r=1")
			first, err := r.store.List(t.Context())
			r.must(err)
			for n := 2; n <= 4; n++ {
				swap(n)
				r.within(2*yamlfile.PollEvery, fmt.Sprint("maps/r=", n))
				r.pass(2 * rereadEvery)
			}
			if last, err := r.store.List(t.Context()); err != nil || last[0].Revision != first[0].Revision+3 {
				t.Errorf("three swaps led from %+v to %+v, %v", first, last, err)
			}
			r.wantMetrics(4, 0, 1)
		})
	}
}

func TestABadFileLeavesTheOldRules(t *testing.T) {
	r := newRig(t)
	r.write("a.yaml", ruleFile("maps", 1))
	r.watch(".")
	r.within(time.Second, "maps/r=1")

	r.write("b.yaml", ruleFile("eats", 2))
	for text, want := range map[string]string{
		ruleFile("maps", 5) + "  - {name: r, limit: 6}\n": `a\.yaml:5: name: duplicate rule name`,
		ruleFile("maps", 5) + "    scop: zonal\n":         `a\.yaml:5: unknown key`,
		"service: maps\nrules:\n":                         `a\.yaml:2: rules: the value is missing`,
		"":                                                `a\.yaml:1: the file is empty`,
	} {
		r.write("a.yaml", text)
		r.within(2*rereadEvery, "maps/r=1")
		r.log.Await(t, want)
	}
	r.wantMetrics(1, 4, 0)
	if _, err := New(r.dir, r.store, slog.Default(), prometheus.NewRegistry()); err == nil {
		t.Error("a watcher started on a bad file")
	}
	r.write("a.yaml", ruleFile("maps", 7))
	r.within(time.Second, "eats/r=2 maps/r=7")
	r.wantMetrics(2, 4, 1)
}

func TestASaveInProgressRemovesNothing(t *testing.T) {
	r := newRig(t)
	const second = "  - {name: s, limit: 9}\n"
	r.write("a.yaml", ruleFile("maps", 1)+second)
	r.watch(".")
	r.within(time.Second, "maps/r=1 maps/s=9")

	r.must(os.Rename(r.path("a.yaml"), r.path("a.yaml~")))
	r.within(yamlfile.Doubt, "maps/r=1 maps/s=9")
	r.write("a.yaml", "")
	r.within(yamlfile.Doubt, "maps/r=1 maps/s=9")
	r.write("a.yaml", ruleFile("maps", 2))
	r.within(yamlfile.Doubt, "maps/r=1 maps/s=9")
	r.write("a.tmp", ruleFile("maps", 2)+second)
	r.must(os.Rename(r.path("a.tmp"), r.path("a.yaml")))
	r.within(2*yamlfile.PollEvery, "maps/r=2 maps/s=9")
	r.wantMetrics(2, 0, 1)

	r.must(os.RemoveAll(r.dir))
	r.within(time.Minute, "maps/r=2 maps/s=9")
	r.wantMetrics(2, 1, 0)
}

func (r *rig) troubles() string {
	var report status.Report
	r.watcher.Describe(&report)
	return strings.Join(report.Troubles, "\n")
}

func TestAnEmptyFolderRemovesNothing(t *testing.T) {
	r := newRig(t)
	wantReported := func(want bool) {
		t.Helper()
		if got := r.troubles(); want != (got != "") || want && !strings.Contains(got, "has no .yaml or .yml files") {
			t.Errorf("its status says %q", got)
		}
	}
	r.watch(".")
	r.within(time.Second, "")
	wantReported(false)
	r.wantMetrics(0, 0, 1)
	r.write("a.yaml", ruleFile("maps", 1))
	r.within(time.Second, "maps/r=1")

	r.must(os.Remove(r.path("a.yaml")))
	r.within(time.Minute, "maps/r=1")
	wantReported(true)
	r.wantMetrics(1, 1, 0)

	r.watch(".") // a restart, as after a failed mount
	r.within(time.Minute, "maps/r=1")
	wantReported(true)
	r.wantMetrics(0, 0, 0)
	r.must(r.watcher.Ready())

	r.write("a.yaml", "service: maps\nrules: []\n")
	r.within(time.Second, "")
	wantReported(false)
	r.wantMetrics(1, 0, 1)
}

func TestAnEditThatKeepsSizeAndTimeIsFound(t *testing.T) {
	r := newRig(t)
	save := func(limit int) {
		r.write("a.yaml", ruleFile("maps", limit))
		r.must(os.Chtimes(r.path("a.yaml"), time.Unix(1, 0), time.Unix(1, 0)))
	}
	save(1)
	r.watch("a.yaml")
	r.within(time.Second, "maps/r=1")
	save(2)
	r.within(rereadEvery, "maps/r=2")
}

func TestAServiceThatLeavesLosesOnlyWhatThePathGaveIt(t *testing.T) {
	r := newRig(t)
	for _, service := range []string{"a", "b", "c", "d"} {
		r.write(service+".yaml", ruleFile(service, 1))
	}
	r.apply(rulestore.SourceFile, "other", schema.Rule{Name: "r", Limit: 5})
	r.apply(rulestore.SourceFile, "b", schema.Rule{Name: "r", Limit: 1}) // the watcher adopts these
	r.apply(rulestore.SourceThrottle, "a", schema.Rule{Name: "t", Limit: 6})
	r.watch(".")
	r.within(time.Second, "a/r=1 a/t=6 b/r=1 c/r=1 d/r=1 other/r=5")

	r.apply(rulestore.SourceFile, "c", schema.Rule{Name: "r", Limit: 7})
	r.must(os.Remove(r.path("a.yaml")), os.Remove(r.path("c.yaml")))
	r.within(time.Second, "a/t=6 b/r=1 c/r=7 d/r=1 other/r=5")

	r.must(os.Remove(r.path("b.yaml")))
	r.watch(".") // a restart
	r.within(yamlfile.PollEvery, "a/t=6 c/r=7 d/r=1 other/r=5")
}

func TestARefusedServiceIsTriedAgain(t *testing.T) {
	r := newRig(t)
	r.apply(rulestore.SourceThrottle, "eats", schema.Rule{Name: "r", Limit: 6})
	r.write("a.yaml", ruleFile("eats", 1)+"---\n"+ruleFile("maps", 2))
	r.watch(".")
	r.within(time.Minute, "eats/r=6 maps/r=2")
	r.wantMetrics(1, 1, 0)
	r.apply(rulestore.SourceThrottle, "eats")
	r.within(recheckEvery, "eats/r=1 maps/r=2")
	r.wantMetrics(2, 1, 1)
}

func TestRunWaitsForTheStoreAndRefillsIt(t *testing.T) {
	r := newRig(t)
	r.server.Stop()
	r.write("a.yaml", ruleFile("maps", 1))
	r.watch(".")
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		if err := r.watcher.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	r.log.Await(t, "cannot reach the rule store")
	if r.watcher.Ready() == nil {
		t.Error("ready with NATS down")
	}
	r.server.Restart()
	polltest.Until(t, "readiness", func() bool { return r.watcher.Ready() == nil })
	if got := r.stored(); got != "maps/r=1" {
		t.Errorf("ready, and the store holds %q", got)
	}
	r.server.RestartEmpty()
	polltest.Until(t, "the rules", func() bool { return r.stored() == "maps/r=1" })
}

func TestAFolderThatIsOutOfReachRemovesNothing(t *testing.T) {
	r := newRig(t)
	const both = "maps/total=5 search/total=5"
	r.write("rules/maps.yaml", "service: maps\nrules: [{name: total, limit: 5}]")
	r.write("shared/search.yaml", "service: search\nrules: [{name: total, limit: 5}]")
	r.must(os.Symlink("../shared", r.path("rules/shared")))
	r.watch("rules")
	r.within(time.Second, both)
	wantKept := func(cause string) {
		t.Helper()
		if r.within(3*time.Second, both); r.watcher.diagnose() == nil || !strings.Contains(r.log.String(), cause) {
			t.Fatalf("want a trouble, and %q in:\n%s", cause, &r.log)
		}
	}
	r.must(os.Rename(r.path("shared"), r.path("shared2")))
	wantKept("it is a link to")
	r.must(os.Mkdir(r.path("shared"), 0o750))
	wantKept("the folder is empty")
	r.watch("rules")
	wantKept("search is not in the files")
	r.write(".gitmodules", "[submodule \"limits\"]\n\tpath = shared\n")
	wantKept("submodule is not checked out")
	r.write("shared/.gitkeep", "")
	r.within(3*time.Second, "maps/total=5")
}
