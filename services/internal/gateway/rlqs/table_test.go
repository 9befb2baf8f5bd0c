package rlqs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// A rig runs a table in virtual time, and is its limiter.
type rig struct {
	t     *testing.T
	table table
	room  int
	now   time.Duration
	drop  float64

	offered   [600]int // by second
	denied    int
	uncounted uint64
	told      map[string][]*action // by procedure
}

func newRig(t *testing.T) *rig {
	names, err := descriptor.New(descriptor.Mapping{})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, room: maxStreamBuckets, told: map[string][]*action{}}
	r.table = table{limiter: r, names: names, random: rand.New(rand.NewPCG(1, 2)), buckets: map[string]*bucket{}}
	return r
}

func (r *rig) DropRatio(enforcement.Request) float64 { return r.drop }

func (r *rig) QuotaAttributes(string) map[string]bool { return nil }

func (r *rig) Spelled(_, _, _ string) (string, bool) { return "", false }

func (r *rig) Record(req enforcement.Request, allowed bool) {
	r.offered[max(0, r.now-1)/time.Second] += int(req.Cost)
	if !allowed {
		r.denied += int(req.Cost)
	}
}

func (r *rig) total() (sum int) {
	for _, n := range r.offered {
		sum += n
	}
	return sum
}

func used(procedure string, elapsed time.Duration, allowed, denied uint64) usage {
	return usage{[]schema.Entry{{Key: "procedure", Value: procedure}}, elapsed, allowed, denied}
}

func (r *rig) report(usages ...usage) {
	r.t.Helper()
	receipt, err := r.table.enter(r.now, report{"maps", usages}, r.room)
	if err != nil {
		r.t.Fatal(err)
	}
	r.uncounted += receipt.uncounted
	r.tell(receipt.turnedAway)
}

func (r *rig) tell(actions []*action) {
	for _, a := range actions {
		if err := a.ValidateAll(); err != nil {
			r.t.Error(err)
		}
		procedure := a.GetBucketId().GetBucket()["procedure"]
		r.told[procedure] = append(r.told[procedure], a)
	}
}

func (r *rig) pass(d time.Duration) {
	for end := r.now + d; r.now < end; {
		r.now += pace.Look
		r.table.feed(r.now)
		if r.now%reviewEvery == 0 {
			r.tell(r.table.review(r.now, r.room))
		}
	}
}

func describe(a *action) string {
	quota := a.GetQuotaAssignmentAction()
	ttl := quota.GetAssignmentTimeToLive().AsDuration()
	switch tokens := quota.GetRateLimitStrategy().GetTokenBucket(); {
	case quota == nil:
		return "abandon"
	case tokens == nil:
		return fmt.Sprint(quota.GetRateLimitStrategy().GetBlanketRule(), " for ", ttl)
	default:
		rate := float64(tokens.GetTokensPerFill().GetValue()) / tokens.GetFillInterval().AsDuration().Seconds()
		return fmt.Sprintf("%g/s up to %d for %v", rate, tokens.GetMaxTokens(), ttl)
	}
}

func (r *rig) wantTold(procedure, want string) {
	r.t.Helper()
	got := "nothing"
	if told := r.told[procedure]; len(told) > 0 {
		got = describe(told[len(told)-1])
	}
	if got != want {
		r.t.Errorf("at %v Envoy was last told %q, want %q", r.now, got, want)
	}
}

func TestReportsEnterAsASteadyRate(t *testing.T) {
	for name, buckets := range map[string]uint64{"one heavy bucket": 1, "many of one request": 3000} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for range 3 {
				var usages []usage
				for i := range buckets {
					// Envoy rounds 4.999 s down.
					usages = append(usages, used(fmt.Sprint("/", i), 4*time.Second, 0, 3000/buckets))
				}
				r.report(usages...)
				r.pass(reportEvery)
			}
			for second, n := range r.offered[:15] {
				if math.Abs(float64(n-600)) > 80 {
					t.Errorf("second %d has %d requests, want about 600", second, n)
				}
			}
			if r.total() != 9000 || r.denied != 9000 {
				t.Errorf("counted %d with %d denied, want 9000 of each", r.total(), r.denied)
			}
		})
	}
}

func TestEachRequestCountsOnceHoweverReportsFall(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(3, 4))
	var sent, denied uint64
	for range 100 {
		gap := time.Duration(random.IntN(220)) * pace.Look
		r.pass(gap)
		u := used("/geocode", gap.Truncate(time.Second), random.Uint64N(1000), random.Uint64N(3))
		r.report(u)
		sent, denied = sent+u.allowed+u.denied, denied+u.denied
	}
	r.pass(reportEvery)
	if r.total() != int(sent) || r.denied != int(denied) {
		t.Errorf("counted %d with %d denied, want %d with %d", r.total(), r.denied, sent, denied)
	}
}

func TestABacklogIsNotASurge(t *testing.T) {
	r := newRig(t)
	for range 4 {
		r.report(used("/geocode", reportEvery, 500, 0))
	}
	r.pass(reportEvery)
	if r.offered[0] != 100 || r.total() != 500 || r.uncounted != 1500 {
		t.Errorf("counted %v and left out %d, want 100 a second and 1500", r.offered[:6], r.uncounted)
	}
}

func TestTheGrantFollowsTheRatio(t *testing.T) {
	r := newRig(t)
	r.report(used("/geocode", reportEvery, 1000, 500))
	r.pass(reviewEvery)
	r.wantTold("/geocode", "nothing") // the ratios may still be on their way
	r.pass(firstRatios)
	r.wantTold("/geocode", "ALLOW_ALL for 1m0s")
	for _, step := range []struct {
		drop float64
		want string
	}{
		{2.0 / 3, "100/s up to 102 for 6s"},
		{0.665, "100/s up to 102 for 6s"}, // not worth a new bucket
		{0.5, "150/s up to 152 for 6s"},
		{0.999, "0.3/s up to 2 for 6s"},
		{1, "DENY_ALL for 6s"},
		{0, "ALLOW_ALL for 1m0s"},
	} {
		r.drop = step.drop
		r.pass(reviewEvery)
		r.wantTold("/geocode", step.want)
	}
}

func TestALimitIsRenewedEachSecondAndFreedomRarely(t *testing.T) {
	for drop, want := range map[float64]int{0.5: 20, 0: 1} {
		r := newRig(t)
		r.drop = drop
		for range 4 {
			r.report(used("/geocode", reportEvery, 500, 0))
			r.pass(reportEvery)
		}
		if got := len(r.told["/geocode"]); got != want {
			t.Errorf("drop %v: %d assignments in 20 s, want %d", drop, got, want)
		}
	}
}

func TestThinBucketsAreShutForTheRatiosShareOfTheTime(t *testing.T) {
	r := newRig(t)
	r.drop = 0.8
	for i := range 2000 {
		r.report(used(fmt.Sprint("/", i), 0, 1, 0))
	}
	r.pass(2 * time.Second)
	shut := 0
	for _, told := range r.told {
		if told[len(told)-1].GetQuotaAssignmentAction().GetRateLimitStrategy().GetBlanketRule() == envoytype.RateLimitStrategy_DENY_ALL {
			shut++
		}
	}
	if shut < 1520 || shut > 1680 {
		t.Errorf("%d of 2000 are shut, want about 1600", shut)
	}
}

func TestAnIdleBucketIsAbandonedAndCanReturn(t *testing.T) {
	r := newRig(t)
	r.report(used("/geocode", 0, 1, 0))
	for r.now < idleAfter {
		r.pass(reportEvery)
		r.report(used("/geocode", reportEvery, 0, 0))
	}
	r.wantTold("/geocode", "ALLOW_ALL for 1m0s")
	r.pass(time.Second)
	r.wantTold("/geocode", "abandon")
	if n := len(r.table.buckets); n != 0 || r.table.bytes != 0 {
		t.Errorf("%d buckets and %d bytes are left", n, r.table.bytes)
	}
	r.drop = 1
	r.report(used("/geocode", 0, 1, 0))
	r.pass(reviewEvery)
	r.wantTold("/geocode", "DENY_ALL for 6s")
}

func TestJunkNamesAreBoundedAndGiveWayToAHeavyOne(t *testing.T) {
	r := newRig(t)
	r.room, r.drop = 64, 0.5
	var junk []usage
	for i := range 1000 {
		r.report(used(fmt.Sprint("/junk", i), 0, 1, 0))
		if i < r.room-1 {
			junk = append(junk, used(fmt.Sprint("/junk", i), reportEvery, 0, 0))
		}
	}
	r.wantTold("/junk999", "abandon")
	r.pass(reportEvery)
	if len(r.table.buckets) != r.room || r.total() != 1000 {
		t.Errorf("%d buckets and %d requests, want %d and 1000", len(r.table.buckets), r.total(), r.room)
	}
	r.report(append(junk, used("/junk63", reportEvery, 50, 0))...)
	r.pass(time.Second)
	r.report(used("/geocode", reportEvery, 500, 0))
	r.pass(reviewEvery)
	r.wantTold("/geocode", "50/s up to 52 for 6s")
	r.wantTold("/junk63", "5/s up to 7 for 6s")
}

func TestIDsThatCannotBeHeldAreStillCounted(t *testing.T) {
	r := newRig(t)
	r.drop = 1
	long := "/" + strings.Repeat("x", maxIDBytes)
	r.report(used(long, 0, 1, 0), used("/\xff", 0, 1, 0))
	r.pass(reportEvery)
	r.wantTold(long, "abandon")
	r.wantTold("/\xff", "nothing")
	if r.total() != 2 {
		t.Errorf("counted %d requests, want 2", r.total())
	}

	for i := range 1000 {
		r.report(used(fmt.Sprint(long[:2000], i), 0, 1, 0))
	}
	if r.table.bytes > maxTableBytes+maxIDBytes {
		t.Errorf("the table holds %d bytes of ids", r.table.bytes)
	}
}
