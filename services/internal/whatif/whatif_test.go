package whatif

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/history/store"
)

func at(second int) time.Time { return time.Date(2030, time.January, 31, 18, 0, second, 0, time.UTC) }

var later = at(12 * 3600)

func open(t *testing.T) *store.Store {
	t.Helper()
	history, err := store.Open(t.TempDir(), store.Config{Now: func() time.Time { return later }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = history.Close() })
	return history
}

func try(t *testing.T, history *store.Store, from, to time.Time) *replay.Report {
	t.Helper()
	report, err := Try(t.Context(), history, "maps", from, to, []schema.Rule{{Name: "cap", Limit: 40}})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTryingALimitOnStoredSecondsAndThenMinutes(t *testing.T) {
	history := open(t)
	var records []*wire.Record
	for second := range 1000 {
		if second < 120 || second == 125 || second == 999 {
			records = append(records, &wire.Record{Version: wire.Version, Source: "a", Zone: "eu/a", Shards: 1, Second: at(second).Unix(), Services: []*wire.ServiceRecord{
				{Service: "maps", Buckets: []*wire.BucketRecord{{Caller: "eats", Procedure: "/geocode", Offered: 100, Dropped: 10}}},
			}})
		}
	}
	if _, err := history.Ingest(t.Context(), records, store.Position{}); err != nil {
		t.Fatal(err)
	}
	check := func(notes int) {
		t.Helper()
		r := try(t, history, at(70), at(90))
		if r.Offered != 2000 || r.RecordedDropped != 200 || r.Admitted < 780 || r.Admitted > 820 || r.Seconds != 20 || len(r.Notes) != notes {
			t.Errorf("report %+v", r)
		}
	}
	check(0)
	if r := try(t, history, time.Time{}, time.Time{}); r.Offered != 12200 || !slices.Equal(r.Gaps, []replay.Gap{{From: at(120), To: at(125)}, {From: at(126), To: at(999)}}) {
		t.Errorf("all of history gave %+v", r)
	}
	if _, err := Try(t.Context(), history, "maps", at(2000), at(2100), nil); !errors.Is(err, replay.ErrNoData) {
		t.Errorf("an empty range gave %v", err)
	}

	for minute := range 60 { // The store ages its seconds only as newer ones arrive.
		records[minute].Second = later.Unix() - 3600 + int64(60*minute)
	}
	if _, err := history.Ingest(t.Context(), records[:60], store.Position{}); err != nil {
		t.Fatal(err)
	}
	if err := history.Maintain(t.Context(), later); err != nil {
		t.Fatal(err)
	}
	check(1)
	if r := try(t, history, at(60), at(180)); !strings.Contains(r.Notes[0], "59 s of those steps") {
		t.Errorf("a minute that was heard for a second gave %q", r.Notes)
	}
}

func TestOnlyTimeThatWasHeardIsSilence(t *testing.T) {
	history := open(t)
	var records []*wire.Record
	for second := range 700 {
		maps := &wire.ServiceRecord{Service: "maps"}
		if second == 0 || second == 699 {
			maps.Buckets = []*wire.BucketRecord{{Caller: "eats", Procedure: "/geocode", Offered: 1}}
		}
		if second < 610 || second >= 614 {
			records = append(records, &wire.Record{Version: wire.Version, Source: "a", Zone: "eu/a", Shards: 1, Second: at(second).Unix(), Services: []*wire.ServiceRecord{maps}})
		}
	}
	if _, err := history.Ingest(t.Context(), records, store.Position{}); err != nil {
		t.Fatal(err)
	}
	if r := try(t, history, time.Time{}, time.Time{}); r.Seconds != 696 || r.MissingSeconds != 4 || !slices.Equal(r.Gaps, []replay.Gap{{From: at(610), To: at(614)}}) {
		t.Errorf("report %+v", r)
	}
}

func TestARangeInsideAnImportedRow(t *testing.T) {
	history := open(t)
	day := store.Trace{Bucket: schema.Bucket{Service: "maps"}, Zone: "us/a", Interval: 24 * time.Hour, Samples: []store.Sample{{Time: at(-86400), Offered: 864_000}}}
	if _, err := history.Import(t.Context(), day); err != nil {
		t.Fatal(err)
	}
	if r := try(t, history, at(-600), at(-540)); r.Offered != 600 || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "24h") {
		t.Errorf("report %+v", r)
	}
}
