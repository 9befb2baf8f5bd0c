package core

import (
	"flag"
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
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
	t   failer
	now pace.Instant

	followed          map[string]bool
	seq               uint64
	largest           int
	reported, flushed wire.Counts
	// onEntry, if set, sees each bucket of each report.
	onEntry func(*wire.Report, schema.Bucket, *wire.BucketReport)
}

func newRig(t failer, services ...string) *rig {
	r := &rig{t: t, now: pace.Instant{Wall: time.Unix(1_700_000_000, 0)}, followed: map[string]bool{}}
	counted := func(_ schema.Bucket, c wire.Counts) { r.flushed = r.flushed.Plus(c) }
	r.Meter = New(Config{ID: "client", Zone: "us/a", Services: services, Counted: counted}, r.now)
	return r
}

func (r *rig) step(d time.Duration) {
	r.now = pace.Instant{Mono: r.now.Mono + d, Wall: r.now.Wall.Add(d)}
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
		if r.largest = max(r.largest, len(data)); err != nil || len(data) > natsMaxPayload {
			r.t.Fatalf("a report of %d bytes: %v", len(data), err)
		}
		report, err := wire.DecodeReport(data)
		if err != nil {
			r.t.Fatalf("an aggregator would refuse a report: %v", err)
		}
		if r.seq++; report.Stamp.Seq != r.seq {
			r.t.Fatalf("report %d has seq %d", r.seq, report.Stamp.Seq)
		}
		for _, s := range report.Services {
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

// ask decides one request with the lowest draw, which any ratio above 0 catches.
func (r *rig) ask(service, caller, procedure string) (rule string) {
	_, rule = r.Decide(service, caller, procedure, 1, 0)
	return rule
}

func inMaps(caller, procedure string) schema.Bucket {
	return schema.Bucket{Service: "maps", Caller: caller, Procedure: procedure}
}

func blocking(rule, caller, procedure string) schema.Ratio {
	return schema.Ratio{Caller: caller, Procedure: procedure, Drop: 1, Rule: rule, Pattern: true}
}

func ratios(ttl time.Duration, entries ...schema.Ratio) *schema.Ratios {
	m := &schema.Ratios{Service: "maps", TTLMillis: ttl.Milliseconds(), EarlyGapMillis: 25, Ratios: entries}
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
