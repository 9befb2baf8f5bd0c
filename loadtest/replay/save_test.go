package replay_test

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka"
	"github.com/grl/grl/streams/kafka/kafkatest"
)

func saved(t *testing.T, source replay.Source) string {
	t.Helper()
	var slice strings.Builder
	if err := replay.Save(t.Context(), &slice, source); err != nil {
		t.Fatal(err)
	}
	return slice.String()
}

func TestASliceReplaysToTheSameReport(t *testing.T) {
	cfg := kafkatest.Start(t)
	var records []*wire.Record
	for _, second := range []int{-2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 9, 30, 31} {
		us, eu := record("us/a", second, 1, "maps", uint64(max(second, 3)%5*100)), record("eu/a", second, 1, "maps", 0)
		if second%4 == 0 {
			eu.Services[0].Buckets = []*wire.BucketRecord{
				{Caller: `=say "hi"`, Procedure: "/a*", Offered: 90, Dropped: 9, ShadowDropped: 1}, {Caller: "↳procedure:eats", Procedure: "plan=free", Offered: 7},
			}
		}
		records = append(records, us, eu, record("us/a", second, 1, "pay", uint64(max(second, 0)%2)))
	}
	kafkatest.Write(t, cfg, records...)
	kafkatest.WriteEntries(t, cfg, kafka.Entry{Key: "us/a", Time: at(31), Value: []byte("\xff")})
	rules := parse(t, "{name: r, limit: 150}", "{name: q, quota: 900/h, per: caller}", "{name: free, procedures: [plan=free], limit: 1}")

	source := replay.Kafka{Brokers: cfg.Brokers, From: at(0)}
	slice := replay.Trace{Path: tempFile(t, saved(t, source))}
	want := run(t, source, rules)
	if got := run(t, slice, rules); !reflect.DeepEqual(got, want) || want.Dropped == 0 || want.Skipped != 1 || len(want.Gaps) != 2 {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	slice.Service, slice.From = "pay", at(7)
	if got := run(t, slice, nil); got.Offered != 3 || got.Seconds != 5 {
		t.Errorf("a part of the slice gave %+v", got)
	}
}

// A slice that is in someone's repository must go on being read.
func TestTheFirstVersionOfASlice(t *testing.T) {
	const slice = `{"grl_slice":1}
{"bucket":1,"service":"maps","caller":"eats","procedure":"/geocode"}
{"time":"2020-03-03T17:59:58Z","seconds":2,"lead_in":true,"buckets":[1],"offered":[5]}
{"bucket":2,"zone":"eu/a","service":"maps","caller":"batch","procedure":"/geocode"}
{"time":"2020-03-03T18:00:00Z","seconds":3600,"offered":[5]}
{"time":"2020-03-03T19:00:00Z","buckets":[2,1],"offered":[9,5],"dropped":[4]}
{"time":"2020-03-03T19:00:01Z"}
`
	batch := in("eu/a", count("batch", 9))
	batch.Dropped = 4
	source := slices.Concat(steady(-2, 3600, count("eats", 5)), steady(3600, 3601, batch, count("eats", 5)), steady(3601, 3602))
	if got := saved(t, source); got != slice {
		t.Errorf("saved:\n%s", got)
	}
	if got, want := run(t, replay.Trace{Path: tempFile(t, slice)}, nil), run(t, source, nil); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestWhatCannotBeSaved(t *testing.T) {
	if err := replay.Save(t.Context(), io.Discard, steady(-5, 0, count("eats", 1))); !errors.Is(err, replay.ErrNoData) {
		t.Errorf("a lead-in alone gave %v", err)
	}
	log := replay.Trace{Path: tempFile(t, logLine(0, "-", "GET /")), Service: "maps"}
	if err := replay.Save(t.Context(), io.Discard, log); err == nil || !strings.Contains(err.Error(), "holds no addresses") {
		t.Errorf("a log gave %v", err)
	}
}
