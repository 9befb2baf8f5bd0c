//go:build e2e

package e2e

import (
	"encoding/csv"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/streams/polltest"
)

var fullChaos = flag.Bool("chaos", false, "play every fault in TestChaos, which takes about twenty minutes")

// The promises, and how they are measured. Times are in seconds.
const (
	replicaCost = 1.0 // limit-seconds of excess and shortfall together
	recoverIn   = 5
	// The limit must then be seen to hold for this long.
	heldFor = 2
	// A second holds the limit if it is this close: four standard deviations
	// of dropping half of 400 requests at random.
	heldWithin = 0.2
	// Latency is compared with that of this long before any fault.
	quietFor = 4
	// No timeout on the way to the control plane is as short as this.
	longestAnswer = 500 * time.Millisecond
)

// TestChaos plays faults on one running world, and holds each to every promise.
func TestChaos(t *testing.T) {
	statistical(t)
	w := newWorld(t)
	from := secondAfter(w.now())
	w.runUntil(from + quietFor)
	w.judged = from + quietFor
	quiet := w.direct().Window(from, from+quietFor).Latency

	var rows strings.Builder
	table := tabwriter.NewWriter(&rows, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\tlasts\texcess\tshortfall\tlimit back in\tslowest answer\trule writes waited")
	for _, f := range faults() {
		if f.short || *fullChaos {
			t.Run(f.name, func(t *testing.T) {
				s := &scene{world: w, t: t, signs: f.signs}
				f.play(s)
				fmt.Fprintf(table, "%s\t%s\n", f.name, s.judge(f, quiet))
				w.lookout.wantNamed(t, f.leaves...)
				s.wantWhole(f)
				w.lookout.wantWell(t)
			})
		}
	}
	must(t, table.Flush())
	t.Logf("in limit-seconds, beyond the %.3f of each that chance costs in a second:\n%s", chance, &rows)
}

// chance is the mean excess of a second with a perfect ratio, and also its mean
// shortfall: σ/√(2π), where σ² is the variance of passing half at random.
var chance = math.Sqrt(mapsLimit/2/(2*math.Pi)) / mapsLimit

// cost is in limit-seconds beyond chance.
func cost(s load.Series) (excess, shortfall float64) {
	for _, second := range s {
		excess += float64(max(0, second.OK-mapsLimit))/mapsLimit - chance
		shortfall += float64(max(0, min(second.Sent, mapsLimit)-second.OK))/mapsLimit - chance
	}
	return max(0, excess), max(0, shortfall)
}

func (w *world) overloaded() load.Series { return w.run.Series("maps", "balanced maps") }

// direct leaves out the requests that may wait for a balancer to give up on a proxy.
func (w *world) direct() load.Series { return w.run.Series("maps", "search") }

// A scene is one fault being played.
type scene struct {
	*world
	t     *testing.T
	signs []sign
	// Seconds of the traffic.
	struck, repaired, ended int
}

// during strikes as a second begins, and repairs likewise, after the checks and
// once the fault has been named.
func (s *scene) during(seconds int, strike, repair func(), checks ...func()) {
	s.struck = secondAfter(s.now())
	s.runUntil(s.struck)
	each(s.sites(), func(site *site) { site.ledger.takeWait() })
	strike()
	defer func() {
		s.repaired = max(s.struck+seconds, secondAfter(s.now()))
		s.ended = s.repaired + recoverIn + heldFor
		s.runUntil(s.repaired)
		repair()
	}()
	time.Sleep(time.Duration(s.struck+seconds)*time.Second - s.now() - 200*time.Millisecond)
	each(checks, func(check func()) { check() })
	s.lookout.wantNamed(s.t, s.signs...)
}

// judge holds the traffic to the promises, and returns a row of the table.
func (s *scene) judge(f fault, quiet load.Histogram) string {
	t := s.t
	time.Sleep(time.Duration(s.ended)*time.Second + longestAnswer - s.now())
	overloaded := s.overloaded()[s.struck:s.ended]

	// What happens between faults counts against the next one.
	since := s.judged
	s.judged = s.ended
	wantAllAnswered(t, s.run.Series()[since:s.ended])
	latency := s.direct().Window(s.struck, s.ended).Latency
	wantNoSlower(t, overloaded, quiet, latency)
	if latency.Quantile(1) > longestAnswer {
		t.Errorf("a request waited %v", latency.Quantile(1))
	}
	wantNoDrops(t, "the service within its limit", s.run.Series("search", "balanced search")[since:s.ended])

	excess, shortfall := cost(overloaded)
	if !f.outage && excess+shortfall > replicaCost {
		t.Errorf("it cost %.2f limit-seconds of excess and %.2f of shortfall\n%s", excess, shortfall, overloaded)
	}
	back := 0
	for i, second := range overloaded[s.repaired-s.struck:] {
		if math.Abs(float64(second.OK)-mapsLimit) > heldWithin*mapsLimit {
			back = i + 1
		}
	}
	if back > recoverIn {
		t.Errorf("the limit was not back within %d s of the repair, in second %d\n%s", recoverIn, s.repaired-s.struck, overloaded)
	}

	s.settle(t)
	return fmt.Sprintf("%d s\t%.2f\t%.2f\t%d s\t%d ms\t%.0f s", s.repaired-s.struck, excess, shortfall, back,
		latency.Quantile(1).Milliseconds(), max(s.us.ledger.takeWait(), s.eu.ledger.takeWait()).Seconds())
}

// wantWhole requires that nothing stored was lost.
func (s *scene) wantWhole(f fault) {
	for _, site := range s.sites() {
		site.ledger.wantKept(s.t, within(site.name, s.find("controller")))
	}
	if f.archived {
		each(s.find("history"), s.wantArchived)
	}
}

// wantArchived requires a history to have the steady service's requests from the
// fault to just after its repair. One zone's second is 40 of them, and the ends
// of the range can move a few.
func (s *scene) wantArchived(history *member) {
	const slack = 15
	at := func(second int) string {
		return s.run.Started.Add(time.Duration(second) * time.Second).Format(time.RFC3339)
	}
	from, to := s.struck, s.repaired+2
	polltest.Within(s.t, patience, func() error {
		out := grl(s.t, "history", "export", "--data", history.data, "--service", "search", "--from", at(from), "--to", at(to))
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		must(s.t, err)
		offered := 0
		for _, row := range rows[1:] {
			n, err := strconv.Atoi(row[slices.Index(rows[0], "offered")])
			must(s.t, err)
			offered += n
		}
		if want := searchRate * (to - from); offered < want-slack || offered > want+slack {
			return fmt.Errorf("history in %s has %d of %d requests:\n%s", history.place, offered, want, out)
		}
		return nil
	})
}
