package core

import (
	"flag"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	natsMaxPayload = 1 << 20
	looksASecond   = int(time.Second / pace.Look)
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig runs a Meter in virtual time, and checks every report as an aggregator would.
type rig struct {
	*Meter
	t    failer
	now  pace.Instant
	mono atomic.Int64 // now.Mono, for requests on other goroutines

	followed          map[string]bool
	seq               uint64
	largest           int
	reported, flushed wire.Counts
	// onEntry, if set, sees each bucket of each report.
	onEntry func(*wire.Report, schema.Bucket, *wire.BucketReport)
	// onService, if set, sees each service of each report.
	onService func(*wire.ServiceReport)
}

func newRig(t failer, services ...string) *rig {
	r := &rig{t: t, now: pace.Instant{Wall: time.Unix(1_700_000_000, 0)}, followed: map[string]bool{}}
	counted := func(_ schema.Bucket, c wire.Counts) { r.flushed = r.flushed.Plus(c) }
	clock := func() time.Duration { return time.Duration(r.mono.Load()) }
	r.Meter = New(Config{ID: "client", Zone: "us/a", Services: services, Clock: clock, Counted: counted}, r.now)
	return r
}

// wait lets time pass with no look.
func (r *rig) wait(d time.Duration) {
	r.now = pace.Instant{Mono: r.now.Mono + d, Wall: r.now.Wall.Add(d)}
	r.mono.Store(int64(r.now.Mono))
}

func (r *rig) step(d time.Duration) {
	r.wait(d)
	fx := r.Tick(r.now)
	for _, name := range fx.Subscribe {
		r.followed[name] = true
	}
	for _, name := range fx.Unsubscribe {
		delete(r.followed, name)
	}
	r.receive(fx.Reports)
}

func (r *rig) run(d time.Duration) {
	for range d / pace.Look {
		r.step(pace.Look)
	}
}

func (r *rig) close() { r.receive(r.Close(r.now)) }

func (r *rig) receive(reports []*wire.Report) {
	r.t.Helper()
	for _, sent := range reports {
		data, err := proto.Marshal(sent)
		r.largest = max(r.largest, len(data))
		if err != nil || len(data) > natsMaxPayload {
			r.t.Fatalf("a report of %d bytes: %v", len(data), err)
		}
		report, err := wire.DecodeReport(data)
		if err != nil {
			r.t.Fatalf("an aggregator would refuse a report: %v", err)
		}
		r.seq++
		if report.Stamp.Seq != r.seq {
			r.t.Fatalf("report %d has seq %d", r.seq, report.Stamp.Seq)
		}
		for _, s := range report.Services {
			if r.onService != nil {
				r.onService(s)
			}
			for _, b := range s.Buckets {
				if b.Offered > 0 && report.Second == 0 {
					r.t.Fatalf("counts that belong to no second: %v", b)
				}
				r.reported = r.reported.Plus(b.Counts())
				if r.onEntry != nil {
					r.onEntry(report, schema.Bucket{Service: s.Service, Caller: b.Caller, Procedure: b.Procedure}, b)
				}
			}
		}
	}
}

// tally starts to add up what is reported of each bucket.
func (r *rig) tally() map[schema.Bucket]wire.Counts {
	counts := map[schema.Bucket]wire.Counts{}
	r.onEntry = func(_ *wire.Report, name schema.Bucket, b *wire.BucketReport) {
		if b.Offered > 0 {
			counts[name] = counts[name].Plus(b.Counts())
		}
	}
	return counts
}

// ask decides one request, and returns the rule that refused it.
func (r *rig) ask(service, caller, procedure string) (rule string) {
	_, rule = r.Decide(service, caller, procedure, 1)
	return rule
}

func inMaps(caller, procedure string) schema.Bucket {
	return schema.Bucket{Service: "maps", Caller: caller, Procedure: procedure}
}

func blocking(rule, caller, procedure string) schema.Ratio {
	return schema.Ratio{Caller: caller, Procedure: procedure, Drop: 1, Rule: rule, Pattern: true}
}

func ratios(ttl time.Duration, entries ...schema.Ratio) *wire.Broadcast {
	m := &wire.Broadcast{Ratios: schema.Ratios{Service: "maps", TTLMillis: ttl.Milliseconds(), EarlyGapMillis: 25, Ratios: entries}}
	for _, e := range entries {
		m.Callers, m.Procedures = append(m.Callers, schema.Pattern(e.Caller)), append(m.Procedures, schema.Pattern(e.Procedure))
	}
	return m
}

func countOf(outcome Outcome, cost uint64) wire.Counts {
	return [...]wire.Counts{
		Admitted:      {Offered: cost},
		Dropped:       {Offered: cost, Dropped: cost},
		ShadowDropped: {Offered: cost, ShadowDropped: cost},
	}[outcome]
}

// control returns a long-lived broadcast for a fleet of four, with rules in the
// order that a controller gives them.
func control(rules []schema.Rule, allowances ...wire.Allowance) *wire.Broadcast {
	m := ratios(time.Minute)
	parts := wire.SplitRules(slices.SortedFunc(slices.Values(rules), match.Compare))
	m.Control = &wire.Control{Rules: parts[0], Clients: 4, Allowances: allowances}
	return m
}

// ruled returns a rig whose service maps has these rules.
func ruled(t failer, rules ...schema.Rule) *rig {
	r := newRig(t, "maps")
	r.Apply(r.now, control(rules))
	return r
}

func capAt(limit float64) schema.Rule { return schema.Rule{Name: "cap", Limit: limit} }

// cut is the allowance of a group that is over its limit.
func cut(group wire.Group, rate, demand float64) wire.Allowance {
	return wire.Allowance{Group: group, Rate: rate, Demand: demand, Drop: 1 - rate/demand, Pass: rate / demand}
}

// burst sends n requests at once, and returns how many are served.
func (r *rig) burst(caller string, n int) (served int) {
	for range n {
		if outcome, _ := r.Decide("maps", caller, "/geocode", 1); outcome != Dropped {
			served++
		}
	}
	return served
}

// steady sends so many requests a look for d, and returns how many are served.
func (r *rig) steady(caller string, perLook int, d time.Duration) (served int) {
	for range d / pace.Look {
		served += r.burst(caller, perLook)
		r.step(pace.Look)
	}
	return served
}

// want checks that a count is from least to most.
func (r *rig) want(what string, got, least, most int) {
	r.t.Helper()
	if got < least || got > most {
		r.t.Fatalf("%s: %d, want %d to %d", what, got, least, most)
	}
}
