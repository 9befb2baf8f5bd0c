//go:build e2e

package e2e

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
)

const (
	// warmUp is the seconds of traffic before a measured window.
	warmUp = 4
	// tolerance is what "about" means.
	tolerance = 0.05
)

// stream sends at a steady rate until its traffic is stopped.
func stream(name string, to proxy, caller string, rate float64, paths ...string) load.Stream {
	return load.Stream{Name: name, Target: to.url, Caller: caller, Paths: paths, Steps: load.Steady(rate, 10*time.Minute)}
}

// traffic is load in progress, and the clock that a test's events go by.
type traffic struct {
	t      *testing.T
	run    *load.Run
	cancel context.CancelFunc
}

func send(t *testing.T, streams ...load.Stream) *traffic {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	// With a new connection for each waiting request, a short stall of the machine
	// sets off a storm of them, here and behind the proxies, which prolongs it.
	run, err := load.Start(ctx, load.Plan{Streams: streams, MaxConns: 32, MaxInFlight: 4096})
	must(t, err)
	return &traffic{t, run, cancel}
}

func (tr *traffic) now() time.Duration { return time.Since(tr.run.Started) }

// runUntil lets the traffic flow until a second begins.
func (tr *traffic) runUntil(second int) { time.Sleep(time.Duration(second)*time.Second - tr.now()) }

// stopAt ends the traffic, none of which may have failed or gone unsent.
func (tr *traffic) stopAt(second int) load.Report {
	tr.t.Helper()
	tr.runUntil(second)
	tr.cancel()
	report := tr.run.Wait()
	all := report.Series()
	total := all.Total()
	tr.t.Logf("%d requests in %d s; the generator was %v late at p99", total.Sent, second, total.Late.Quantile(0.99).Round(time.Microsecond))
	wantAllAnswered(tr.t, all)
	return report
}

func wantAllAnswered(t *testing.T, seconds load.Series) {
	t.Helper()
	if total := seconds.Total(); total.Failed > 0 {
		t.Errorf(noExcuse+"%d requests failed (%s)\n%s", total.Failed, total.Failure, seconds)
	} else if total.Skipped > 0 {
		t.Errorf("the generator fell behind, and skipped %d requests\n%s", total.Skipped, seconds)
	}
}

// secondAfter returns the first whole second that begins no sooner than d.
func secondAfter(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

// wantAdmitted requires about want requests a second to pass in a window.
func wantAdmitted(t *testing.T, what string, s load.Series, from, to int, want float64) {
	t.Helper()
	w, seconds := s.Window(from, to), float64(to-from)
	got := float64(w.OK) / seconds
	t.Logf("%s: offered %.0f/s, admitted %.1f/s against %.0f (%+.1f%%)", what, float64(w.Sent)/seconds, got, want, 100*(got/want-1))
	if !about(got, want) {
		t.Errorf("%s: seconds %d to %d are not within %.0f%% of %.0f\n%s", what, from, to-1, 100*tolerance, want, s)
	}
}

func about(got, want float64) bool { return math.Abs(got-want) <= tolerance*want }

// wantNoDrops requires every request to pass, warm-up included.
func wantNoDrops(t *testing.T, what string, s load.Series) {
	t.Helper()
	total := s.Total()
	t.Logf("%s: %d of %d dropped", what, total.Dropped, total.Sent)
	if total.Dropped > 0 || total.OK == 0 {
		t.Errorf("%s: want traffic, and no drops\n%s", what, s)
	}
}

// wantWithin requires an event seen in s to follow its cause in time.
func wantWithin(t *testing.T, what string, s load.Series, took, bound time.Duration) {
	t.Helper()
	t.Logf("%s: %.2f s, of %v allowed", what, took.Seconds(), bound)
	if took < 0 || took > bound {
		t.Errorf("%s: not within %v\n%s", what, bound, s)
	}
}
