package aggregator

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// The twin keeps each client's newest report and adds them up afresh.
func TestSumsMatchANaiveTwin(t *testing.T) {
	bucket := rapid.Custom(func(t *rapid.T) *wire.BucketReport {
		return steady(rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "caller"), rapid.Float32Range(0, 1e6).Draw(t, "rate"))
	})
	rapid.Check(t, func(t *rapid.T) {
		r := warmRig(t)
		r.report("anchor")
		var written []*wire.Report
		newest, gone := map[string]*wire.Report{}, map[string]bool{}
		for range rapid.IntRange(1, 50).Draw(t, "reports") {
			report := r.write(rapid.SampledFrom([]string{"p", "q", "r"}).Draw(t, "client"), rapid.SliceOfN(bucket, 0, 5).Draw(t, "buckets")...)
			report.Final = rapid.IntRange(0, 40).Draw(t, "final") == 17
			part := report.Services[0]
			if rapid.Bool().Draw(t, "grouped") {
				part.Grouped = true
				for _, b := range part.Buckets {
					part.Groups = append(part.Groups, counted(b.Caller, b.Rate, rapid.Uint64Range(0, 1000).Draw(t, "passed")))
				}
			}
			written = append(written, report)
		}
		delivered := map[*wire.Report]bool{}
		// Drawing with replacement loses, repeats and reorders.
		for _, report := range rapid.SliceOfN(rapid.SampledFrom(written), 1, 80).Draw(t, "deliveries") {
			r.deliver(report)
			delivered[report] = true
			r.wait(time.Duration(rapid.IntRange(0, 10).Draw(t, "ms")) * time.Millisecond)
			from := report.Stamp.Source
			gone[from] = gone[from] || report.Final
			if report.Stamp.Seq > newest[from].GetStamp().GetSeq() {
				newest[from] = report
			}
		}
		maps.DeleteFunc(newest, func(from string, _ *wire.Report) bool { return gone[from] })

		m := r.nextTotals()
		if int(m.Clients) != len(newest)+1 {
			t.Fatalf("%d clients, want %d", m.Clients, len(newest)+1)
		}
		want, got := map[string]float64{}, map[string]*wire.BucketTotal{}
		for _, report := range newest {
			for _, b := range report.Services[0].Buckets {
				want[b.Caller] += float64(b.Rate)
			}
		}
		for _, b := range m.Buckets {
			got[b.Caller] = b
			want[b.Caller] += 0 // a bucket that nobody reports has to be empty
		}
		for caller, rate := range want {
			b := got[caller]
			for _, figure := range []float32{b.GetRate(), b.GetLastSecond()} {
				if math.Abs(float64(figure)-rate) > 0.02+rate*1e-6 {
					t.Fatalf("%s has %v, want %g throughout", caller, b, rate)
				}
			}
		}
		checkGroupSums(r, m, newest, delivered)
	})
}

// checkGroupSums holds the totals m against the newest reports of the clients that
// stay, and all totals so far against what the delivered reports say has passed.
func checkGroupSums(r *rig, m *wire.Totals, newest map[string]*wire.Report, delivered map[*wire.Report]bool) {
	passed, ungrouped := map[string]uint64{}, map[string]float64{}
	for report := range delivered {
		for _, c := range report.Services[0].Groups {
			passed[c.Name] += c.Passed
		}
	}
	for _, report := range newest {
		for _, b := range report.Services[0].Buckets {
			if !report.Services[0].Grouped {
				ungrouped[b.Caller] += float64(b.Rate)
			}
		}
	}
	for name, want := range passed {
		if got := r.passed(name); got != want {
			r.t.Fatalf("%s passed %d, want %d", name, got, want)
		}
	}
	for _, b := range m.Buckets {
		if got := float64(b.Rate * (1 - b.Grouped)); math.Abs(got-ungrouped[b.Caller]) > 0.02+float64(b.Rate)*1e-6 {
			r.t.Fatalf("got %v, want %g of it in no group", b, ungrouped[b.Caller])
		}
	}
}

// Clients that leave count for a second more, so this twin has none.
func TestGroupRatesMatchANaiveTwin(t *testing.T) {
	names := []string{"a", "b", "c"}
	count := rapid.Custom(func(t *rapid.T) *wire.GroupCount {
		return counted(rapid.SampledFrom(names).Draw(t, "name"), rapid.Float32Range(0, 1e6).Draw(t, "rate"), 0)
	})
	rapid.Check(t, func(t *rapid.T) {
		r := warmRig(t)
		var written []*wire.Report
		for range rapid.IntRange(1, 50).Draw(t, "reports") {
			written = append(written, r.writeGroups(rapid.SampledFrom([]string{"p", "q", "r"}).Draw(t, "client"), rapid.SliceOfN(count, 0, 4).Draw(t, "groups")...))
		}
		newest := map[string]*wire.Report{}
		for _, report := range rapid.SliceOfN(rapid.SampledFrom(written), 1, 80).Draw(t, "deliveries") {
			r.deliver(report)
			r.wait(time.Duration(rapid.IntRange(0, 2).Draw(t, "ms")) * time.Millisecond)
			if from := report.Stamp.Source; report.Stamp.Seq > newest[from].GetStamp().GetSeq() {
				newest[from] = report
			}
		}
		want := map[string]float64{}
		for _, report := range newest {
			for _, c := range report.Services[0].Groups {
				want[c.Name] += float64(c.Rate)
			}
		}
		m := r.nextTotals()
		for _, name := range names {
			c := groupIn(m, name)
			for _, figure := range []float32{c.GetRate(), c.GetLastSecond()} {
				if math.Abs(float64(figure)-want[name]) > 1e-6*(1+want[name]) {
					t.Fatalf("%s has %v, want %g throughout", name, c, want[name])
				}
			}
		}
	})
}

func TestJunkIsFoldedWithoutHidingARule(t *testing.T) {
	const clients, each = 40, 1000
	for _, junkRate := range []float32{1, 10} {
		t.Run(fmt.Sprint("junk at ", junkRate), func(t *testing.T) {
			r := warmRig(t)
			r.report("first")
			r.learn("batch-*", "eats")
			for client := range clients {
				var junk []*wire.BucketReport
				for i := range each {
					name := fmt.Sprintf("%s-%d-%d-", []string{"batch", "other"}[i%2], client, i)
					b := steady(name+strings.Repeat("x", schema.MaxCallerLen-len(name)), junkRate)
					b.Procedure = name + strings.Repeat("x", schema.MaxProcedureLen-len(name))
					junk = append(junk, b)
				}
				r.report(fmt.Sprint("client", client), junk...)
			}
			r.report("last", steady("eats", 1), steady("heavy", 5000))

			m := r.nextTotals()
			if held := len(r.core.streams[streamKey{"us/a", "maps"}].buckets); len(m.Buckets) > wire.MaxBuckets || held > fullAt+1 {
				t.Errorf("%d buckets sent and %d held", len(m.Buckets), held)
			}
			junk := clients * each * junkRate
			// A rule with per: caller sees only the names that were kept whole.
			for pattern, want := range map[schema.Pattern]float32{"*": junk + 5001, "batch-*": junk / 2, "eats": 1, "heavy": 5000} {
				var got float32
				for _, b := range m.Buckets {
					if pattern.Matches(b.Caller) {
						got += b.Rate
					}
				}
				if got != want {
					t.Errorf("%s sums to %g, want %g", pattern, got, want)
				}
			}
		})
	}
}

func TestTotalsSayWhichRulesDropped(t *testing.T) {
	r := warmRig(t)
	dropping := func(rules ...*wire.RuleCount) *wire.BucketReport {
		return &wire.BucketReport{Caller: "a", Procedure: "/x", Offered: 10, Dropped: 5, Rules: rules}
	}
	r.deliver(
		r.write("one", dropping(&wire.RuleCount{Rule: "cap", Dropped: 5})), r.write("released", dropping()),
		r.write("two", dropping(&wire.RuleCount{Rule: "cap", Dropped: 1}, &wire.RuleCount{Rule: "throttle", Dropped: 4})))
	r.wait(2500 * time.Millisecond)
	var got wire.Drops
	for _, totals := range r.sent {
		if b := totals.Buckets[0]; b.Dropped > 0 {
			got = wire.Drops{}.AddMessages(b.Rules)
		} else if len(b.Rules) > 0 {
			t.Errorf("rules with no drops: %v", b)
		}
	}
	if want := (wire.Drops{{Rule: "cap", Dropped: 6}, {Rule: "throttle", Dropped: 4}}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
