package core

import (
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

type blamed struct {
	caller, rule string
	outcome      Outcome
}

// blames starts to add up which rules the reports name.
func (r *rig) blames() map[blamed]uint64 {
	counts := map[blamed]uint64{}
	r.onEntry = func(_ *wire.Report, name schema.Bucket, b *wire.BucketReport) {
		drops := wire.Drops(nil).AddMessages(b.Rules)
		for _, d := range append(drops, drops.Unknown(b.Counts())) {
			counts[blamed{name.Caller, d.Rule, Dropped}] += d.Dropped
			counts[blamed{name.Caller, d.Rule, ShadowDropped}] += d.ShadowDropped
		}
		maps.DeleteFunc(counts, func(_ blamed, n uint64) bool { return n == 0 })
	}
	return counts
}

func TestReportsNameTheRuleThatEachAnswerDid(t *testing.T) {
	r := ruled(t, capAt(300), schema.Rule{Name: "each", Limit: 200, Per: schema.PerCaller}, schema.Rule{Name: "trial", Limit: 50, Mode: schema.ModeShadow})
	got, want := r.blames(), map[blamed]uint64{}
	var mu sync.Mutex
	var callers sync.WaitGroup
	for range 4 * looksASecond {
		for i, caller := range []string{"a", "b", "c"} {
			callers.Go(func() {
				for range 10 {
					outcome, rule := r.Decide("maps", caller, "/geocode", uint64(i+1))
					mu.Lock()
					want[blamed{caller, rule, outcome}] += uint64(i + 1)
					mu.Unlock()
				}
			})
		}
		r.step(pace.Look)
		callers.Wait()
	}
	r.close()
	maps.DeleteFunc(want, func(b blamed, _ uint64) bool { return b.outcome == Admitted })
	if want[blamed{"c", "each", Dropped}] == 0 || want[blamed{"c", "cap", Dropped}] == 0 || !maps.Equal(got, want) {
		t.Errorf("reported %v\nanswered %v", got, want)
	}
}

func TestABucketOutlivesAnyNumberOfRules(t *testing.T) {
	r := ruled(t)
	got, want := r.blames(), map[blamed]uint64{}
	for i := range 3 * wire.MaxRulesInBucket {
		name := fmt.Sprint("throttle-", i)
		r.Apply(r.now, control([]schema.Rule{{Name: name}}))
		want[blamed{"a", name, Dropped}] = uint64(5 - r.burst("a", 5))
		r.step(time.Second)
		r.step(time.Second)
	}
	r.close()
	if !maps.Equal(got, want) || r.reported.Dropped != 15*wire.MaxRulesInBucket {
		t.Errorf("reported %v, of %d drops\nanswered %v", got, r.reported.Dropped, want)
	}
}

func TestDropsPastTheBoundOnRulesAreStillCounted(t *testing.T) {
	r := ruled(t)
	got := r.blames()
	const rules = 2 * wire.MaxRulesInBucket
	for i := range rules {
		r.Refuse("maps", []Part{{Caller: "a", Procedure: "/geocode", Cost: 1}}, &schema.Rule{Name: fmt.Sprint("quota-", i)})
	}
	r.close()
	if unknown := got[blamed{"a", "", Dropped}]; r.reported.Dropped != rules || int(unknown)+len(got)-1 != rules || unknown > rules/2+4 {
		t.Errorf("of %d drops, reported %v", r.reported.Dropped, got)
	}
}
