package controller

import (
	"flag"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// epoch is the wall clock when a rig starts.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// settled is long enough for any rule to have reached its steady ratio.
const settled = 15 * time.Second

// A load is one bucket's steady traffic to the service maps.
type load struct {
	zone              schema.Zone
	caller, procedure string
	rate              float64
}

// A feed plays an aggregator.
type feed struct {
	source  string
	zone    schema.Zone
	shards  uint64
	clients uint32
	loads   []load
}

// A rig runs a Core in virtual time, and keeps what it says.
type rig struct {
	t     failer
	core  *Core
	now   time.Duration
	seq   uint64
	feeds []feed
	sent  []*wire.Broadcast
	// With grouped set, the feeds' clients know the rules and count by group.
	grouped   bool
	spendFrom time.Duration // before this they say that they refused everything
	rules     []schema.Rule
	written   map[string]time.Duration // by source
}

func newRig(t failer, region string, rules []schema.Rule) *rig {
	r := &rig{t: t, core: NewCore("ctl", region, pace.Instant{})}
	r.setRules(rules)
	return r
}

// settle returns a rig that has seen these loads for a good while.
func settle(t failer, rules []schema.Rule, loads ...load) *rig {
	r := newRig(t, "", rules)
	r.offer(loads...)
	r.run(settled)
	return r
}

// inputs are the two kinds of client, each with the way to settle a rig on it.
var inputs = map[string]func(failer, []schema.Rule, ...load) *rig{"buckets": settle, "groups": settleGrouped}

// settleGrouped forgives what passes while the rules take hold, since a small
// group can take minutes to repay it.
func settleGrouped(t failer, rules []schema.Rule, loads ...load) *rig {
	r := newRig(t, "", rules)
	r.grouped, r.spendFrom = true, settled
	r.offer(loads...)
	r.run(2 * settled)
	return r
}

// parse reads rules as a file gives them, one to a string.
func parse(t failer, rules ...string) []schema.Rule {
	t.Helper()
	text := "service: maps\nrules:\n"
	for _, rule := range rules {
		text += "  - {" + rule + "}\n"
	}
	sets, err := schema.ParseRules("rules.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return sets[0].Rules
}

func (r *rig) instant() pace.Instant { return pace.Instant{Mono: r.now, Wall: epoch.Add(r.now)} }

func (r *rig) setRules(rules []schema.Rule) {
	r.rules = slices.SortedFunc(slices.Values(rules), match.Compare)
	r.core.SetRules(r.instant(), []schema.RuleSet{{Service: "maps", Rules: rules}})
}

// offer gives each zone in loads one aggregator, in place of those before.
func (r *rig) offer(loads ...load) {
	r.feeds = nil
	at := map[schema.Zone]int{}
	for _, l := range loads {
		if _, ok := at[l.zone]; !ok {
			at[l.zone] = len(r.feeds)
			r.feeds = append(r.feeds, feed{source: "agg " + string(l.zone), zone: l.zone, shards: wire.AllShards, clients: 10})
		}
		f := &r.feeds[at[l.zone]]
		if l.rate > 0 {
			f.loads = append(f.loads, l)
		}
	}
}

// write returns the feed's next totals, not yet delivered.
func (r *rig) write(f feed) *wire.Totals {
	r.seq++
	t := &wire.Totals{
		Version: wire.Version, Zone: string(f.zone), Service: "maps", Shards: f.shards, Clients: f.clients,
		Stamp: &wire.Stamp{Source: f.source, Seq: r.seq, UptimeMs: r.now.Milliseconds()},
	}
	for _, l := range f.loads {
		rate := float32(l.rate)
		t.Buckets = append(t.Buckets, &wire.BucketTotal{Caller: l.caller, Procedure: l.procedure, Rate: rate, LastSecond: float32(math.Round(l.rate))})
	}
	if r.grouped {
		r.group(f, t)
	}
	return t
}

// group adds what the feed's clients count, if they follow the last broadcast.
func (r *rig) group(f feed, t *wire.Totals) {
	if r.written == nil {
		r.written = map[string]time.Duration{}
	}
	elapsed := min(r.now-r.written[f.source], pace.Interval)
	r.written[f.source] = r.now
	var allowances []wire.Allowance
	for _, m := range r.sent {
		if m.Zone == f.zone {
			allowances = m.Control.Allowances
		}
	}
	t.Groups = countGroups(r.rules, allowances, t, elapsed)
	if r.now < r.spendFrom {
		for _, c := range t.Groups {
			c.Passed, c.Refused = 0, true
		}
	}
}

// countGroups takes the buckets of t through the rules, as clients do, and marks
// them as grouped.
func countGroups(rules []schema.Rule, allowances []wire.Allowance, t *wire.Totals, elapsed time.Duration) (counts []*wire.GroupCount) {
	ratios := map[wire.Group]float64{}
	for _, a := range allowances {
		ratios[a.Group] = a.Ratio()
	}
	type sum struct{ rate, passed float64 }
	sums, index, zone := map[wire.Group]sum{}, match.NewIndex(rules), schema.Zone(t.Zone)
	for _, b := range t.Buckets {
		b.Grouped = 1
		served, unshadowed := float64(b.Rate), 1.0
		for i, g := range index.Groups(b.Key()) {
			rule, rate := &rules[i], served
			if !rule.Where.Contains(zone) || rule.Expired(epoch) {
				continue
			}
			if rule.Mode == schema.ModeShadow {
				rate *= unshadowed
			}
			ratio := min(1, rule.Limit)
			for _, key := range []wire.Group{g.Common(), g} {
				if told, ok := ratios[key]; ok {
					ratio = told
				}
			}
			sums[g] = sum{sums[g].rate + rate, sums[g].passed + rate*ratio}
			if match.Enforced(rule, zone) {
				served *= ratio
			} else {
				unshadowed *= ratio
			}
		}
	}
	for _, g := range slices.SortedFunc(maps.Keys(sums), wire.Group.Compare) {
		if s := sums[g]; s.rate > 0 {
			c := fresh(g, s.rate)
			c.Passed, c.Refused = uint64(math.Round(s.passed*elapsed.Seconds())), s.passed < s.rate
			counts = append(counts, c)
		}
	}
	return counts
}

// fresh is the count of a steady rate, from clients that were just heard.
func fresh(g wire.Group, rate float64) *wire.GroupCount {
	c := wire.NewGroupCount(g)
	c.Rate, c.LastSecond, c.Recent, c.Cost = float32(rate), float32(rate), float32(rate*pace.Recent.Seconds()), 1
	c.FreshRate, c.FreshRecent = c.Rate, c.Recent
	return c
}

// checkSent fails unless every broadcast so far would reach a client.
func (r *rig) checkSent() {
	r.t.Helper()
	for _, m := range r.sent {
		data, err := wire.EncodeBroadcast(m)
		if err == nil {
			_, err = wire.DecodeBroadcast(data)
		}
		if err != nil || len(data) >= 1<<20 {
			r.t.Fatalf("a broadcast of %d bytes would not reach a client: %v", len(data), err)
		}
	}
}

func (r *rig) deliver(totals ...*wire.Totals) {
	for _, t := range totals {
		r.core.Receive(r.instant(), t)
	}
}

// run delivers every feed's totals once a second.
func (r *rig) run(d time.Duration) {
	for end := r.now + d; r.now < end; {
		for _, f := range r.feeds {
			r.deliver(r.write(f))
		}
		r.wait(min(pace.Interval, end-r.now))
	}
}

// wait moves the clock, and wakes the core only when it asks.
func (r *rig) wait(d time.Duration) {
	end := r.now + d
	for r.core.Next() <= end {
		r.now = max(r.now, r.core.Next())
		r.sent = append(r.sent, r.core.Advance(r.instant())...)
	}
	r.now = end
}

// latest returns the message that a client in the zone is using.
func (r *rig) latest(zone schema.Zone) *wire.Broadcast {
	r.t.Helper()
	for i := len(r.sent) - 1; i >= 0; i-- {
		if m := r.sent[i]; m.Zone == zone && m.UptimeMillis+m.TTLMillis > r.now.Milliseconds() {
			return m
		}
	}
	r.t.Fatalf("at %v, %s has no live ratios", r.now, zone)
	return nil
}

func (r *rig) ratio(l load) schema.Ratio {
	r.t.Helper()
	return r.latest(l.zone).Lookup(l.caller, l.procedure)
}

func (r *rig) expectDrop(l load, want float64) {
	r.t.Helper()
	if got := r.ratio(l); !near(got.Drop, want) {
		r.t.Fatalf("at %v, %v has %+v, want a drop of %g", r.now, l, got, want)
	}
}

// near compares shares. None and all have to be exact.
func near(got, want float64) bool {
	return got == want || want != 0 && want != 1 && math.Abs(got-want) < 0.01
}
