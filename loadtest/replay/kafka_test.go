package replay_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka"
	"github.com/grl/grl/streams/kafka/kafkatest"
)

func record(zone string, second int, shards uint64, service string, offered uint64) *wire.Record {
	part := &wire.ServiceRecord{Service: service}
	if offered > 0 {
		part.Buckets = []*wire.BucketRecord{{Caller: "eats", Procedure: "/geocode", Offered: offered}}
	}
	return &wire.Record{Version: wire.Version, Source: "test", Zone: zone, Shards: shards, Second: at(second).Unix(), Services: []*wire.ServiceRecord{part}}
}

func TestReadersRule(t *testing.T) {
	cfg := kafkatest.Start(t)
	kafkatest.Write(t, cfg,
		record("us/a", -1, 0b11, "maps", 7), // before the range
		// Replicas, a duplicate, and another zone and service.
		record("us/a", 0, 0b11, "maps", 90), record("us/a", 0, 0b11, "maps", 100), record("us/a", 0, 0b11, "maps", 100),
		record("eu/a", 0, 0b11, "maps", 1), record("us/a", 0, 0b11, "pay", 5),
		// Shards add up, and the wide record that overlaps the fullest is left out.
		record("us/a", 1, 0b01, "maps", 60), record("us/a", 1, 0b11, "maps", 50), record("us/a", 1, 0b10, "maps", 20),
		record("us/a", 2, 0b01, "maps", 60), record("us/a", 2, 0b11, "maps", 70),
		record("us/a", 3, 0b11, "maps", 0), // no traffic
		record("us/a", 4, 0b11, "pay", 5),  // no data for maps
		record("us/a", 5, 0b11, "maps", 10), record("us/a", 6, 0b11, "maps", 7),
		record("us/a", 5, 0b11, "maps", 11), // reissued after the range's end
	)
	source := replay.Kafka{Brokers: cfg.Brokers, From: at(0), To: at(6), Service: "maps"}
	r := run(t, source, nil)
	if r.Offered != 101+80+70+11 || r.Seconds != 5 || !slices.Equal(r.Gaps, []replay.Gap{{at(4), at(5)}}) || r.Skipped != 0 {
		t.Errorf("report %+v", r)
	}
	if r = run(t, replay.Kafka{Brokers: cfg.Brokers}, nil); r.Offered != 262+10+14 || len(r.Services) != 2 {
		t.Errorf("the whole topic gave %+v", r)
	}
	source.From, source.To = at(10), at(20)
	if _, err := replay.Run(t.Context(), source, nil); !errors.Is(err, replay.ErrNoData) {
		t.Errorf("an empty range gave %v", err)
	}
}

func TestTiesBetweenRecordsGoAsInHistory(t *testing.T) {
	cfg := kafkatest.Start(t)
	withDrops := record("us/a", 1, 0b11, "maps", 10)
	withDrops.Services[0].Buckets[0].Dropped = 4
	kafkatest.Write(t, cfg,
		// The lower mask goes first, which leaves room for the other half.
		record("us/a", 0, 0b11, "maps", 60), record("us/a", 0, 0b01, "maps", 60), record("us/a", 0, 0b10, "maps", 20),
		record("us/a", 1, 0b11, "maps", 10), withDrops,
	)
	var offered, dropped uint64
	for second, err := range (replay.Kafka{Brokers: cfg.Brokers}).Seconds(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range second.Counts {
			offered, dropped = offered+c.Offered, dropped+c.Dropped
		}
	}
	if offered != 80+10 || dropped != 4 {
		t.Errorf("%d offered and %d dropped, want 90 and 4", offered, dropped)
	}
}

func TestUnusableRecordsAreSkipped(t *testing.T) {
	cfg := kafkatest.Start(t)
	future := record("us/a", 1, 1, "maps", 1000)
	future.Version = 99
	unknown, err := proto.Marshal(future)
	if err != nil {
		t.Fatal(err)
	}
	kafkatest.Write(t, cfg, record("us/a", 0, 1, "maps", 1))
	kafkatest.WriteEntries(t, cfg, kafka.Entry{Key: "us/a", Time: at(1), Value: []byte("\xffjunk")}, kafka.Entry{Key: "us/a", Time: at(1), Value: unknown})
	var records []*wire.Record
	for second := 2; second < 700; second++ {
		records = append(records, record("us/a", second, 1, "maps", 1))
	}
	kafkatest.Write(t, cfg, append(records, record("us/a", 2, 1, "maps", 5), record("us/a", 200, 1, "maps", 5))...)

	source := replay.Kafka{Brokers: cfg.Brokers, From: at(0), To: at(700)}
	r := run(t, source, nil)
	if r.Offered != 699+4 || r.Skipped != 3 {
		t.Fatalf("report %+v", r)
	}
	for i, want := range []string{"offset 1: ", "offset 2: version 99", "offset 701: written too late"} {
		if got := r.SkippedRecords[i].Error(); !strings.Contains(got, want) {
			t.Errorf("skipped %q, want %q", got, want)
		}
	}
	if !reflect.DeepEqual(r, run(t, source, nil)) {
		t.Error("a second run gave another report")
	}
	if r = run(t, replay.Kafka{Brokers: cfg.Brokers, From: at(2), To: at(10)}, nil); r.Offered != 8+4 || r.Skipped != 0 {
		t.Errorf("a shorter range gave %+v", r)
	}
}
