package configurator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

// run keeps the configurator running until the test ends.
func (r *rig) run() {
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() {
		if err := r.Run(r.t.Context()); err != nil {
			r.t.Error(err)
		}
	})
}

func (r *rig) awaitRuns(kind, outcome string, least float64) {
	r.t.Helper()
	polltest.Until(r.t, kind+" "+outcome, func() bool { return testutil.ToFloat64(r.metrics.runs.WithLabelValues(kind, outcome)) >= least })
}

// A logWatcher is a function that is shown each line of a log.
type logWatcher func(line string)

func (w logWatcher) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

// onLog calls f whenever a line that holds text is logged.
func (r *rig) onLog(text string, f func()) {
	r.log = slog.New(slog.NewTextHandler(logWatcher(func(line string) {
		if strings.Contains(line, text) {
			f()
		}
	}), nil))
}

func TestRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\nrollout: {soak: 1m}")
	r.had(28*day, flow{rate: 100})
	if r.Ready() == nil {
		t.Error("ready before it ran")
	}
	r.run()
	m := r.metrics
	until := func(what string, metric prometheus.Collector, want float64) {
		t.Helper()
		polltest.Until(t, what, func() bool { return testutil.ToFloat64(metric) == want })
	}
	until("a rule in shadow", m.rules.WithLabelValues("soaking"), 1)
	until("the time of the plan", m.lastSuccess, float64(r.now().Unix()))
	r.pass(time.Minute, flow{rate: 110})
	until("a promotion between plans", m.rules.WithLabelValues("enforced"), 1)
	until("a rule near its limit", m.near, 1)
	if plans := testutil.ToFloat64(m.runs.WithLabelValues("plan", "ok")); plans != 1 || r.Ready() != nil {
		t.Errorf("%g full plans, and ready says %v", plans, r.Ready())
	}

	for _, spoil := range []func(){func() { r.write("service: maps\nheadrom: 1") }, func() { r.write("") }, func() { r.must(os.Remove(r.file)) }} {
		spoil()
		until("a refusal", m.policiesValid, 0)
		r.wait(time.Hour)
		until("a plan on the old policies", m.lastSuccess, float64(r.now().Unix()))
		if all := r.all(); len(all) != 1 || all[0].Limit < 120 {
			t.Fatalf("the rules became %+v", all)
		}
	}
	until("stale history", m.stale, 1)
	r.had(time.Minute, flow{rate: 100})
	until("fresh history", m.stale, 0)

	r.write("service: maps\nceiling: 50")
	polltest.Until(t, "the new policy", func() bool { return r.all()[0].Limit == 50 })
	r.pass(time.Minute, flow{rate: 100})
	until("a rollback", m.rollbacks, 1)

	r.stopHistory()
	until("unreachable history", m.stale, 1)
	r.server.Stop()
	polltest.Until(t, "not to be ready", func() bool { return r.Ready() != nil })
	r.server.Restart()
	polltest.Until(t, "to be ready again", func() bool { return r.Ready() == nil })
	r.want(eats, rulestore.StageEnforced, 132)
}

func TestPoliciesThatAreAwayForAWhileChangeNothing(t *testing.T) {
	t.Parallel()
	const (
		maps  = "service: maps\nrollout: {soak: 0s}\n"
		other = "service: other\n"
		doubt = 3 * time.Second
	)
	for name, c := range map[string]struct {
		files map[string]string
		// away is what maps.yaml holds meanwhile. Empty means that it is absent.
		away string
	}{
		"a file":     {files: map[string]string{"maps.yaml": maps, "other.yaml": other}},
		"a document": {files: map[string]string{"maps.yaml": other + "---\n" + maps}, away: other},
		"every file": {files: map[string]string{"maps.yaml": maps}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, dir := newRig(t, maps), t.TempDir()
			for name, text := range c.files {
				r.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
			}
			r.file = dir
			r.Configurator = r.another()
			r.files.LossDoubt = doubt
			r.file = filepath.Join(dir, "maps.yaml")
			leave := func() {
				if c.away == "" {
					r.must(os.Remove(r.file))
				} else {
					r.write(c.away)
				}
			}
			r.had(28*day, flow{rate: 100})
			r.step(Add)
			r.step(Promote)
			before := r.document().Revision
			r.run()
			r.awaitRuns("plan", "ok", 1)

			leave()
			time.Sleep(doubt / 3)
			r.write(c.files["maps.yaml"])
			time.Sleep(doubt / 3)
			r.want(eats, rulestore.StageEnforced, 120)
			if after := r.document().Revision; after != before {
				t.Errorf("the rules went from revision %d to %d", before, after)
			}

			leave()
			if len(c.files) == 1 && c.away == "" {
				polltest.Until(t, "the empty folder to be reported", func() bool { return r.health.Load().refused })
				r.want(eats, rulestore.StageEnforced, 120)
			} else {
				polltest.Until(t, "the rule to go with its policy", func() bool { return len(r.all()) == 0 })
			}
		})
	}
}

// A patchyHistory fails for the service damaged, and counts the plans of maps.
type patchyHistory struct {
	usage.Reader
	mended atomic.Bool
	plans  atomic.Int32
}

func (h *patchyHistory) List(ctx context.Context, service string, from, to time.Time) ([]usage.Series, error) {
	if service == "damaged" && !h.mended.Load() {
		return nil, errors.New("a damaged block")
	}
	if service == "maps" && to.Sub(from) > 7*day { // a rollout's check reads less
		h.plans.Add(1)
	}
	return h.Reader.List(ctx, service, from, to)
}

func TestOneUnreadableServiceDoesNotReplanTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\n---\nservice: damaged")
	r.had(28*day, flow{rate: 100})
	history := &patchyHistory{Reader: r.history}
	r.history = history
	r.run()

	r.awaitRuns("plan", "no_history", 5)
	if at := testutil.ToFloat64(r.metrics.lastSuccess); at != float64(r.now().Unix()) {
		t.Errorf("maps was planned, but the last success was at %g", at)
	}
	if plans := history.plans.Load(); plans != 1 || len(r.all()) != 1 {
		t.Fatalf("maps was planned %d times, and has the rules %+v", plans, r.all())
	}
	r.wait(defaultInterval)
	polltest.Until(t, "its next turn", func() bool { return history.plans.Load() == 2 })
	history.mended.Store(true)
	r.awaitRuns("plan", "ok", 1)
	if plans := history.plans.Load(); plans != 2 {
		t.Errorf("maps was planned %d times in two cycles", plans)
	}
}

func TestNotesAreLoggedOnceBesideAnUnreadableService(t *testing.T) {
	t.Parallel()
	r := newRig(t, "service: maps\n---\nservice: damaged")
	r.had(2*time.Hour, flow{rate: 100})
	r.history = &patchyHistory{Reader: r.history}
	var notes atomic.Int32
	r.onLog("too little history", func() { notes.Add(1) })
	r.run()
	r.awaitRuns("plan", "no_history", 3)
	if notes.Load() != 1 {
		t.Errorf("the note about maps was logged %d times", notes.Load())
	}
}

func TestARefusedServiceStaysOnShowAndHidesNoOutage(t *testing.T) {
	t.Parallel()
	const quota = "\nkind: fixed\nquota: 100\n"
	r := newRig(t, "service: a"+quota+"---\nservice: b"+quota+"---\nservice: c"+quota)
	_, err := r.rules.Identity(t.Context())
	r.must(err)
	js, err := jetstream.New(r.nc)
	r.must(err)
	bucket, err := js.KeyValue(t.Context(), "grl-rules")
	r.must(err)
	_, err = bucket.PutString(t.Context(), "service.a", `{"version":2,"service":"a"}`)
	r.must(err)
	r.onLog(`"wrote generated rules" service=b`, r.server.Stop)
	r.run()

	r.awaitRuns("plan", "failed", 1)
	if r.Ready() == nil {
		t.Error("ready with the store down")
	}
	r.server.Restart()
	r.awaitRuns("check", "ok", 2)
	if doc, err := r.rules.Get(t.Context(), "c"); err != nil || len(doc.Rules) != 1 {
		t.Errorf("after the outage, c has %+v, %v", doc.Rules, err)
	}
	if h := r.health.Load(); !strings.Contains(fmt.Sprint(h.heldUp), "version") || r.Ready() != nil {
		t.Errorf("its status says %q, and ready says %v", h.heldUp, r.Ready())
	}
	if at := testutil.ToFloat64(r.metrics.lastSuccess); at != float64(r.now().Unix()) {
		t.Errorf("the last success was at %g", at)
	}
}

func TestNearLimitSeriesAreBounded(t *testing.T) {
	s := ServicePlan{Service: "maps"}
	for i := range 200 {
		s.loads = append(s.loads, load{fmt.Sprint(i), float64(i) / 100})
	}
	m := newMetrics(nil)
	m.describe(&Plan{Services: []ServicePlan{s}})
	if near, series := testutil.ToFloat64(m.near), testutil.CollectAndCount(m.used); near != 110 || series != maxNearSeries {
		t.Errorf("%g rules are near their limit, in %d series", near, series)
	}
	if nearest := testutil.ToFloat64(m.used.WithLabelValues("maps", "199")); nearest != 1.99 {
		t.Errorf("the nearest has %g", nearest)
	}
}
