package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// refused is a bucket with 6 drops, of which 1 has no known rule, and 2 in shadow.
func refused(caller string) *wire.BucketRecord {
	return &wire.BucketRecord{Caller: caller, Procedure: "/geocode", Offered: 10, Dropped: 6, ShadowDropped: 2, Rules: []*wire.RuleCount{
		{Rule: "cap", Dropped: 4}, {Rule: "each", Dropped: 1}, {Rule: "trial", ShadowDropped: 2},
	}}
}

func (r *rig) wantDrops(stage string, buckets uint64) {
	r.tb.Helper()
	sums, err := r.Sum(r.tb.Context(), "maps", time.Time{}, time.Time{})
	r.must(err)
	for what, rows := range map[string][]usage.Row{"export": r.export("maps"), "sum": sums} {
		var all usage.Row
		for _, row := range rows {
			all.Add(row)
			equal(r.tb, stage+": a row's unknown drops", row.Drops()[0], wire.Drop{Dropped: row.Offered / 10})
		}
		equal(r.tb, stage+": "+what, all.Drops(), wire.Drops{
			{Dropped: buckets}, {Rule: "cap", Dropped: 4 * buckets}, {Rule: "each", Dropped: buckets}, {Rule: "trial", ShadowDropped: 2 * buckets},
		})
	}
}

func TestDropsKeepTheirRulesAtEveryStageAndWhenFolded(t *testing.T) {
	r := newRig(t, Config{})
	const callers = wire.MaxBuckets / 2
	for i, when := range []int64{t0, t0 + 1, t0 + 2, t0 + slotWidth, t0 + hour} {
		record := second("us/a", when, "maps")
		for n := range callers {
			record.Services[0].Buckets = append(record.Services[0].Buckets, refused(fmt.Sprint("caller-", i*callers+n)))
		}
		r.ingest(record, record)
	}
	r.wantDrops("loose", 5*callers)
	for _, later := range []int64{2 * hour, 9 * hour, 3 * day} {
		r.pass("us/a", t0+later)
		r.maintain()
		r.wantDrops(fmt.Sprint("after ", later), 5*callers)
	}
	equal(t, "rollups", r.count(`rollups WHERE service = 'maps'`), 1)
	r.must(r.Close())
	_, err := Salvage(t.Context(), r.dir)
	r.must(err)
	r.open(r.cfg)
	r.wantDrops("salvaged", 5*callers)
}

func generated(limit float64, changed int64) rulestore.Document {
	return rulestore.Document{
		Service: "maps", Writes: map[rulestore.Source]rulestore.Write{rulestore.SourceRLC: {At: at(changed)}},
		Rules: []rulestore.Entry{{Rule: schema.Rule{Name: "cap", Limit: limit}, Source: rulestore.SourceRLC, Changed: at(changed)}},
	}
}

func (r *rig) note(doc rulestore.Document) {
	r.must(r.NoteRules(r.tb.Context(), []rulestore.Document{doc}))
}

func (r *rig) limits(from, to int64) (limits []float64) {
	versions, err := r.Rules(r.tb.Context(), "maps", at(from), at(to))
	r.must(err)
	for _, v := range versions {
		limits = append(limits, v.Limit)
	}
	return limits
}

func TestHistoryKnowsLimitsThatTheRuleStoreHasForgotten(t *testing.T) {
	r := newRig(t, Config{})
	removed := generated(0, t0+300)
	removed.Rules = nil
	for _, doc := range []rulestore.Document{generated(1, t0+100), generated(2, t0+200), generated(2, t0+200), removed, removed} {
		r.note(doc)
	}
	r.restart()
	equal(t, "before", r.limits(t0, t0+100), nil)
	equal(t, "the first", r.limits(t0+199, t0+200), []float64{1})
	equal(t, "the second", r.limits(t0+200, t0+300), []float64{2})
	equal(t, "both", r.limits(t0, t0+day), []float64{1, 2})
	equal(t, "after", r.limits(t0+300, t0+day), nil)
	r.now += 10 * day
	r.note(generated(3, r.now))
	equal(t, "past the retention", r.limits(t0, r.now+1), []float64{3})
}

func TestVersion2StaysReadable(t *testing.T) {
	r := openSample(t, 2, func(r *rig) {
		r.ingest(second("us/a", t0, "maps", refused("eats")))
		r.pass("us/a", t0+3*day)
		r.maintain()
		r.ingest(second("us/a", t0+4*day, "maps", refused("eats")))
		r.note(generated(7, t0))
	})
	r.wantDrops("the sample", 2)
	equal(t, "limits", r.limits(t0, t0+1), []float64{7})
}
