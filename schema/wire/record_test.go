package wire_test

import (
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
