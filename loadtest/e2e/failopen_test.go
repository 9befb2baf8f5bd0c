//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
)

func TestTrafficPassesWithoutTheControlPlane(t *testing.T) {
	statistical(t)
	t.Parallel()
	t.Run("standalone is killed", func(t *testing.T) {
		t.Parallel()
		f, standalone := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(lightLimit)))
		playOutage(t, f, standalone.kill, standalone.start)
	})
	t.Run("standalone hangs", func(t *testing.T) {
		t.Parallel()
		f, standalone := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(lightLimit)))
		playOutage(t, f, standalone.freeze, standalone.thaw)
	})
	t.Run("all controllers stop", func(t *testing.T) {
		t.Parallel()
		f, _ := bareFleet(t)
		us, eu := f.controller("us"), f.controller("eu")
		waitReady(us, eu, f.aggregator("us/a", 0, 1), f.aggregator("eu/a", 0, 1))
		f.apply(capacityRule(lightLimit))
		playOutage(t, f, func() { us.terminate(); eu.terminate() }, func() { us.start(); eu.start() })
	})
}

func playOutage(t *testing.T, f *fleet, stop, restart func()) {
	const (
		dropsEndIn = 6 * time.Second
		returnsIn  = 5 * time.Second
		stopAt     = warmUp + lightWindow
	)
	proxies := f.proxies("maps", "us/a", "eu/a")
	// Drops are answered faster than requests that pass, so latency is judged on
	// a caller that has no limit.
	tr := send(t, append(overload(proxies), stream("bystander", proxies[0], "rides", 50))...)

	tr.runUntil(stopAt)
	waitFailingOpen(t, proxies, 0)
	stopped := tr.now()
	stop()
	waitFailingOpen(t, proxies, 1)
	t.Logf("from the stop to grl_failing_open on every proxy: %.2f s", (tr.now() - stopped).Seconds())

	restartAt := secondAfter(max(stopped+dropsEndIn, tr.now())) + 2
	tr.runUntil(restartAt)
	restarted := tr.now()
	restart()
	back := restartAt + secondAfter(returnsIn)
	report := tr.stopAt(back + lightWindow)
	waitFailingOpen(t, proxies, 0)

	s := report.Series("eats")
	wantAdmitted(t, "before the outage", s, warmUp, stopAt, lightLimit)
	wantWithin(t, "from the stop to the last drop", s, max(0, s.Window(0, restartAt).LastDrop-stopped), dropsEndIn)
	wantWithin(t, "from the restart to the first drop", s, s.Window(restartAt, len(s)).FirstDrop-restarted, returnsIn)
	wantAdmitted(t, "from 5 s after the restart", s, back, back+lightWindow, lightLimit)

	bystander := report.Series("bystander")
	wantNoDrops(t, "a caller with no rule", bystander)
	wantNoSlower(t, bystander, bystander.Window(warmUp, stopAt).Latency, bystander.Window(stopAt, restartAt).Latency)
}

// wantNoSlower leaves room for a busy machine's jitter, and none for a request
// that waits on a dead connection or a timeout.
func wantNoSlower(t *testing.T, s load.Series, before, during load.Histogram) {
	t.Helper()
	for _, bound := range []struct {
		quantile float64
		jitter   time.Duration
	}{{0.5, time.Millisecond}, {0.99, 50 * time.Millisecond}} {
		was, is := before.Quantile(bound.quantile), during.Quantile(bound.quantile)
		t.Logf("p%.0f latency: %v before the outage, %v during it", 100*bound.quantile, was.Round(time.Microsecond), is.Round(time.Microsecond))
		if is > 2*was+bound.jitter {
			t.Errorf("requests slowed at p%.0f\n%s", 100*bound.quantile, s)
		}
	}
}
