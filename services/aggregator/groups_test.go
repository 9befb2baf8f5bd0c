package aggregator

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// beatRig has just sent regular totals, and has one client with no traffic.
func beatRig(t *testing.T) *rig {
	r := warmRig(t)
	r.report("idle")
	r.nextTotals()
	r.nextTotals()
	r.report("idle")
	r.sent = nil
	return r
}

func TestGroupsAddUpAndOnlyRecentReportsAreFresh(t *testing.T) {
	r := beatRig(t)
	costly := counted("a", 300, 7)
	costly.Cost, costly.Refused = 5, true
	r.deliver(r.writeGroups("one", costly))
	if c := groupIn(r.nextTotals(), "a"); !c.Refused || c.Passed != 7 || c.FreshRate != 300 {
		t.Errorf("got %v, want a refusal, 7 passed and all fresh", c)
	}
	r.wait(400 * time.Millisecond)
	r.deliver(r.writeGroups("two", counted("a", 100, 2), counted("b", 1, 1)))
	got := groupIn(r.nextTotals(), "a")
	want := &wire.GroupCount{Rule: "each", Name: "a", Rate: 400, LastSecond: 400, Recent: 320, Cost: 5, Passed: 2, FreshRate: 100, FreshRecent: 80, Age: got.Age}
	if !proto.Equal(got, want) || math.Abs(float64(got.Age)-0.3) > 0.01 {
		t.Errorf("got %v, want %v with an age of 0.3", got, want)
	}
}

func TestWhatPassedCountsOnceInAnyOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 1, 2, 0, 0, 2}, {0, 2, 1}} {
		for _, gap := range []time.Duration{0, 20 * time.Millisecond} {
			r := warmRig(t)
			reports := []*wire.Report{r.writeGroups("one", counted("a", 9, 1)), r.writeGroups("one", counted("a", 9, 10)), r.writeGroups("one", counted("a", 9, 100))}
			reports[2].Final = true
			for _, i := range order {
				r.deliver(reports[i])
				r.wait(gap)
			}
			r.wait(5 * time.Second)
			if r.passed("a") != 111 || r.core.Stats().Streams != 0 {
				t.Errorf("in the order %v, %d passed, want 111; holding %+v", order, r.passed("a"), r.core.Stats())
			}
		}
	}
}

func TestAnOverdueClientsGroupsEndAtOnce(t *testing.T) {
	r := beatRig(t)
	r.deliver(r.writeGroups("dies", counted("a", 1000, 0)))
	r.wait(pace.Hold - time.Millisecond)
	if c := groupIn(r.sent[len(r.sent)-1], "a"); c.GetRate() != 1000 || c.GetFreshRate() != 0 {
		t.Errorf("before it is overdue: %v, want a rate of 1000 that is not fresh", c)
	}
	r.wait(earlyGap)
	if m := r.sent[len(r.sent)-1]; !m.Early || len(m.Groups) != 0 {
		t.Errorf("once it is overdue: %v, want early totals with no group", m)
	}
}

func TestAFinalReportIsDemandForOneSecond(t *testing.T) {
	r := beatRig(t)
	// A hundred requests in its last fifth of a second.
	final := r.writeGroups("leaves", &wire.GroupCount{Rule: "each", Name: "a", Rate: 500, LastSecond: 100, Recent: 100, Passed: 60})
	final.Final = true
	r.deliver(final)
	m := r.nextTotals()
	if want := (&wire.GroupCount{Rule: "each", Name: "a", Rate: 100, LastSecond: 100, Recent: 100, FreshRecent: 100, Passed: 60}); m.Clients != 1 || !proto.Equal(groupIn(m, "a"), want) {
		t.Errorf("got %v, want one client and %v", m, want)
	}
	r.wait(pace.Interval + earlyGap)
	if len(r.sent[len(r.sent)-1].Groups) != 0 {
		t.Errorf("a second later: %v", r.sent[len(r.sent)-1])
	}
}

func TestAnswersToAnAskGoOutTogetherThoughNothingMoved(t *testing.T) {
	r := beatRig(t)
	for i := range 5 {
		r.deliver(r.writeGroups(fmt.Sprint(i), counted("a", 100, 0)))
	}
	r.wait(300 * time.Millisecond)
	r.sent = nil
	for i := range 5 {
		answer := r.writeGroups(fmt.Sprint(i), counted("a", 100, 0))
		answer.Second, answer.Services[0].Asked = 0, true
		r.deliver(answer)
		r.wait(pace.Look / 5)
	}
	r.wait(earlyGap)
	if len(r.sent) != 1 || !r.sent[0].Early || groupIn(r.sent[0], "a").GetFreshRecent() != 400 {
		t.Errorf("got %v, want one early message with 400 fresh", r.sent)
	}
}

func TestTrafficThatMovesBetweenClientsIsPassedOnEarly(t *testing.T) {
	r := beatRig(t)
	r.deliver(r.writeGroups("one", counted("a", 900, 0)), r.writeGroups("two", counted("a", 100, 0)))
	r.wait(100 * time.Millisecond)
	r.sent = nil
	one, two := r.writeGroups("one", counted("a", 860, 0)), r.writeGroups("two", counted("a", 140, 0))
	one.Second, two.Second = 0, 0
	r.deliver(one, two)
	r.wait(earlyGap)
	if len(r.sent) != 1 || groupIn(r.sent[0], "a").Rate != 1000 {
		t.Errorf("got %v, want the same sum at once", r.sent)
	}
}

// largeZone has a thousand clients report in turn, one each millisecond.
func (r *rig) largeZone(d time.Duration, rate func(client int) float32) {
	for range d / time.Millisecond {
		client := int(r.now/time.Millisecond) % 1000
		counts := []*wire.GroupCount{counted("other", 1, 0)}
		if rate(client) > 0 {
			counts = append(counts, counted("a", rate(client), 0))
		}
		r.deliver(r.writeGroups(fmt.Sprint(client), counts...))
		r.wait(time.Millisecond)
	}
}

func TestALargeZonesSampleShowsAChangeBeforeAllHaveReported(t *testing.T) {
	for _, c := range []struct{ before, after float32 }{{10, 50}, {50, 10}} {
		r := warmRig(t)
		r.largeZone(5*time.Second, func(int) float32 { return c.before })
		r.largeZone(250*time.Millisecond, func(int) float32 { return c.after })
		got, want := groupIn(r.sent[len(r.sent)-1], "a"), 1000*c.after
		if got.Rate != want || got.FreshRate != want || got.LastSecond != want || c.after > c.before && got.FreshRecent != want*4/5 {
			t.Errorf("from %g to %g at each client: got %v, want %g", c.before, c.after, got, want)
		}
	}
}

// A sample that has one of them is far too high, and one that has none far too low.
func TestAFewBusyHostsDoNotFoolTheSample(t *testing.T) {
	for _, others := range []float32{0, 2} {
		rate := func(client int) float32 {
			if client%250 == 0 {
				return 5000
			}
			return others
		}
		r := warmRig(t)
		r.largeZone(2*time.Second, rate)
		r.sent = nil
		for range 30 {
			r.largeZone(70*time.Millisecond, rate)
			answer := r.writeGroups("asked") // which brings totals at many moments
			answer.Services[0].Asked = true
			r.deliver(answer)
		}
		for _, m := range r.sent {
			if c, want := groupIn(m, "a"), 20000+996*others; c.Rate != want || c.LastSecond != want || c.FreshRecent > want {
				t.Fatalf("beside clients that send %g: got %v, want %g", others, c, want)
			}
		}
	}
}

func TestJunkGroupsAreBoundedAndHideNoRule(t *testing.T) {
	const clients, each = 40, 2000
	long := func(client, i, length int) string {
		return fmt.Sprintf("%02d%04d", client, i) + strings.Repeat("x", length-6)
	}
	r := warmRig(t)
	r.deliver(r.writeGroups("first", counted("heavy", 5000, 0)))
	for client := range clients {
		report := r.writeGroups(fmt.Sprint(client))
		part := report.Services[0]
		for i := range each / 2 {
			caller, procedure := long(client, i, schema.MaxCallerLen), long(client, i, schema.MaxProcedureLen)
			part.Groups = append(part.Groups, counted(procedure, 1, 1), &wire.GroupCount{Rule: "fair", Caller: caller, Rate: 1, LastSecond: 1, Passed: 1})
			part.Buckets = append(part.Buckets, &wire.BucketReport{Caller: caller, Procedure: procedure, Rate: 1})
		}
		r.deliver(report)
	}
	r.deliver(r.writeGroups("last", &wire.GroupCount{Rule: "plain", Rate: 3}))
	table := &r.core.streams[streamKey{"us/a", "maps"}].groups
	if held := len(table.groups); held > maxGroups+2 {
		t.Errorf("holding %d groups", held)
	}

	m := r.nextTotals() // the rig checks its size
	sums := map[string]*wire.GroupCount{"each": {}, "fair": {}, "plain": {}}
	for _, c := range m.Groups {
		sums[c.Rule].Add(c)
	}
	if fair := sums["fair"]; fair.Rate != clients*each/2 || fair.Passed != clients*each/2 || sums["plain"].Rate != 3 || groupIn(m, "heavy").GetRate() != 5000 {
		t.Errorf("got %v, and %v for the heavy name", sums, groupIn(m, "heavy"))
	}
	r.wait(pace.Hold + pace.Interval)
	if len(table.groups)+len(table.byKey)+len(table.reports) != 0 {
		t.Errorf("still holding %d groups and %d reports", len(table.groups), len(table.reports))
	}
}

func TestTheLargestCountsStillMakeValidTotals(t *testing.T) {
	r := warmRig(t)
	for i := range 30 {
		r.deliver(r.writeGroups(fmt.Sprint(i), counted("a", wire.MaxGroupRate, wire.MaxGroupRate)))
	}
	if c := groupIn(r.nextTotals(), "a"); c.Rate != wire.MaxGroupRate || c.Passed != wire.MaxGroupRate {
		t.Errorf("got %v", c)
	}
}
