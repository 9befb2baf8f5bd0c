package wire_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema/wire"
)

func record() *wire.Record {
	return &wire.Record{
		Version: 1, Source: "run-1", Zone: "us/a", Shards: 1<<32 - 1, Second: 1_700_000_000,
		Services: []*wire.ServiceRecord{
			{Service: "maps", Buckets: []*wire.BucketRecord{{Caller: "eats", Procedure: "/geocode", Offered: 1100, Dropped: 300, ShadowDropped: 50}}},
			{Service: "quiet"},
		},
	}
}

func TestRecordFormat(t *testing.T) { checkFormat(t, "record.v1.binpb", record(), wire.DecodeRecord) }

func TestBadRecordsAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*wire.Record){
		"a newer version":  func(r *wire.Record) { r.Version++ },
		"no source":        func(r *wire.Record) { r.Source = "" },
		"a region":         func(r *wire.Record) { r.Zone = "us" },
		"no shard":         func(r *wire.Record) { r.Shards = 0 },
		"milliseconds":     func(r *wire.Record) { r.Second *= 1000 },
		"no service name":  func(r *wire.Record) { r.Services[1].Service = "" },
		"an absurd count":  func(r *wire.Record) { r.Services[0].Buckets[0].Offered = wire.MaxCount + 1 },
		"too many dropped": func(r *wire.Record) { r.Services[0].Buckets[0].Dropped = 1051 },
	} {
		r := record()
		spoil(r)
		if _, err := wire.DecodeRecord(must(proto.Marshal(r))); err == nil {
			t.Errorf("a record with %s was accepted", name)
		}
	}
}

func FuzzDecodeRecord(f *testing.F) { fuzzDecoder(f, marshal, wire.DecodeRecord, "record.v1.binpb") }

func TestRecordsAreChosenFullestFirstInAnyOrder(t *testing.T) {
	of := func(shards, offered, dropped, shadowDropped uint64) wire.Coverage {
		return wire.Coverage{Shards: shards, Total: wire.Counts{Offered: offered, Dropped: dropped, ShadowDropped: shadowDropped}}
	}
	for name, c := range map[string]struct{ chosen, others []wire.Coverage }{
		"a replica":         {[]wire.Coverage{of(3, 100, 0, 0)}, []wire.Coverage{of(3, 90, 5, 0), of(3, 100, 0, 0)}},
		"fuller halves":     {[]wire.Coverage{of(1, 60, 0, 0), of(2, 20, 0, 0)}, []wire.Coverage{of(3, 50, 0, 0)}},
		"a fuller whole":    {[]wire.Coverage{of(3, 70, 0, 0)}, []wire.Coverage{of(1, 60, 0, 0), of(2, 20, 0, 0)}},
		"more drops":        {[]wire.Coverage{of(3, 10, 2, 0)}, []wire.Coverage{of(1, 10, 1, 5)}},
		"more shadow drops": {[]wire.Coverage{of(3, 10, 2, 1)}, []wire.Coverage{of(1, 10, 2, 0)}},
		"the lower mask":    {[]wire.Coverage{of(1, 60, 0, 0), of(2, 20, 0, 0)}, []wire.Coverage{of(3, 60, 0, 0)}},
	} {
		for _, records := range [][]wire.Coverage{slices.Concat(c.chosen, c.others), slices.Concat(c.others, c.chosen)} {
			if got := wire.ChooseRecords(records, func(c wire.Coverage) wire.Coverage { return c }); !slices.Equal(got, c.chosen) {
				t.Errorf("%s: chose %v, want %v", name, got, c.chosen)
			}
		}
	}
}
