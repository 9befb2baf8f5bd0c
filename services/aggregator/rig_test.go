package aggregator

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

// firstSecond is when virtual time begins, by the wall clock.
const firstSecond = 1_800_000_000

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig runs a Core in virtual time, and keeps what it says.
type rig struct {
	t    failer
	core *Core
	now  time.Duration
	seqs map[string]uint64
	sent []*wire.Totals
}

func coldRig(t failer) *rig {
	return &rig{t: t, core: NewCore("agg", wire.AllShards, pace.Instant{}), seqs: map[string]uint64{}}
}

func warmRig(t failer) *rig {
	r := coldRig(t)
	r.wait(2 * time.Second)
	return r
}

func (r *rig) instant() pace.Instant {
	return pace.Instant{Mono: r.now, Wall: time.Unix(firstSecond, 0).Add(r.now)}
}

// wait moves the clock, and wakes the core only when it asks.
func (r *rig) wait(d time.Duration) {
	r.t.Helper()
	end := r.now + d
	for r.core.Next() <= end {
		r.now = max(r.now, r.core.Next())
		for _, m := range r.core.Advance(r.instant()) {
			data, _ := proto.Marshal(m)
			if _, err := wire.DecodeTotals(data); err != nil || len(data) >= 1<<20 {
				r.t.Fatalf("totals of %d bytes would not reach a controller: %v", len(data), err)
			}
			r.sent = append(r.sent, m)
		}
	}
	r.now = end
}

// nextTotals waits for a message.
func (r *rig) nextTotals() *wire.Totals {
	r.t.Helper()
	for n, end := len(r.sent), r.now+2*pace.Interval; r.now < end; {
		r.wait(time.Millisecond)
		if len(r.sent) > n {
			return r.sent[len(r.sent)-1]
		}
	}
	r.t.Fatalf("no totals at %v", r.now)
	return nil
}

// write returns the client's next report on the service maps, not yet delivered.
func (r *rig) write(client string, buckets ...*wire.BucketReport) *wire.Report {
	r.seqs[client]++
	return &wire.Report{
		Version: wire.Version, Zone: "us/a",
		Stamp:    &wire.Stamp{Source: client, Seq: r.seqs[client], UptimeMs: r.now.Milliseconds()},
		Services: []*wire.ServiceReport{{Service: "maps", Buckets: buckets}},
	}
}

func (r *rig) deliver(reports ...*wire.Report) {
	for _, report := range reports {
		r.core.Receive(r.instant(), report)
	}
}

func (r *rig) report(client string, buckets ...*wire.BucketReport) {
	r.deliver(r.write(client, buckets...))
}

// regular delivers a report that the client's clock prompted, and no change in its traffic.
func (r *rig) regular(client string, buckets ...*wire.BucketReport) {
	report := r.write(client, buckets...)
	report.Second = r.instant().Wall.Unix()
	r.deliver(report)
}

// learn tells the core that maps has rules that mention these callers.
func (r *rig) learn(callers ...schema.Pattern) {
	r.core.Learn(&schema.Ratios{Service: "maps", Zone: "us/a", Callers: callers, EarlyGapMillis: 25})
}

func steady(caller string, rate float32) *wire.BucketReport {
	return &wire.BucketReport{Caller: caller, Procedure: "/x", Rate: rate, LastSecond: rate, Offered: uint64(rate)}
}

// expect checks the next totals, written as "2 clients: a=10 b=20".
func (r *rig) expect(want string) *wire.Totals {
	r.t.Helper()
	m := r.nextTotals()
	var parts []string
	for _, b := range m.Buckets {
		parts = append(parts, fmt.Sprintf(" %s=%g", b.Caller, b.Rate))
	}
	slices.Sort(parts)
	if got := fmt.Sprintf("%d clients:%s", m.Clients, strings.Join(parts, "")); got != want {
		r.t.Fatalf("at %v the totals are %q, want %q", r.now, got, want)
	}
	return m
}

// counted is a steady count of one caller's budget, under the rule each.
func counted(name string, rate float32, passed uint64) *wire.GroupCount {
	return &wire.GroupCount{Rule: "each", Name: name, Rate: rate, LastSecond: rate, Recent: rate * 4 / 5, InstantRate: rate, Cost: 1, Passed: passed}
}

// writeGroups returns the regular report of a client that knows the rules.
func (r *rig) writeGroups(client string, counts ...*wire.GroupCount) *wire.Report {
	report := r.write(client)
	report.Second = r.instant().Wall.Unix()
	report.Services[0].Grouped, report.Services[0].Groups = true, counts
	return report
}

// groupIn returns nil if the totals have no such budget.
func groupIn(m *wire.Totals, name string) *wire.GroupCount {
	if i := slices.IndexFunc(m.Groups, func(c *wire.GroupCount) bool { return c.Name == name }); i >= 0 {
		return m.Groups[i]
	}
	return nil
}

// passed adds up what all totals so far say has passed.
func (r *rig) passed(name string) (n uint64) {
	for _, m := range r.sent {
		n += groupIn(m, name).GetPassed()
	}
	return n
}
