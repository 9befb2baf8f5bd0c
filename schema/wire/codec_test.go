package wire_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// The files in testdata are version 1 as deployed. They never change.
func sample(t testing.TB, name string) []byte {
	t.Helper()
	return must(os.ReadFile("testdata/" + name))
}

func must(data []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return data
}

func report() *wire.Report {
	return &wire.Report{
		Version: 1, Stamp: &wire.Stamp{Source: "run-1", Seq: 7, UptimeMs: 6500}, Zone: "us/a", Second: 1_700_000_000, Final: true,
		Services: []*wire.ServiceReport{{Service: "maps", WantsRatios: true, Buckets: []*wire.BucketReport{{
			Caller: "eats", Procedure: "/geocode", Rate: 1500, LastSecond: 1200, WindowMs: 250, Offered: 1100, Dropped: 300, ShadowDropped: 50,
		}}}},
	}
}

func totals() *wire.Totals {
	return &wire.Totals{
		Version: 1, Stamp: &wire.Stamp{Source: "run-1", Seq: 7, UptimeMs: 6500}, Zone: "us/a", Service: "maps",
		Shards: 1<<32 - 1, Clients: 40, Early: true, WantsRatios: true,
		Buckets: []*wire.BucketTotal{{
			Caller: "eats", Procedure: "/geocode", Rate: 1500, LastSecond: 1200, Variance: 6000, Offered: 1100, Dropped: 300, ShadowDropped: 50,
		}},
	}
}

func ratios() *schema.Ratios {
	return &schema.Ratios{
		Version: 1, Service: "maps", Zone: "us/a", TTLMillis: 5000, Source: "run-1", Seq: 7, UptimeMillis: 6500,
		Callers: schema.Patterns{"bot<*", "eats"}, Procedures: schema.Patterns{"/geocode"}, EarlyGapMillis: 25,
		Ratios: []schema.Ratio{
			{Caller: "eats", Procedure: "/geocode", Drop: 0.333, ShadowDrop: 0.1, Rule: "eats-geocode", ShadowRule: "trial"},
			{Caller: "bot<*", Procedure: "*", Drop: 1, Rule: "no-bots", Pattern: true},
		},
	}
}

func checkFormat[M proto.Message](t *testing.T, file string, want M, decode func([]byte) (M, error)) {
	t.Helper()
	data := sample(t, file)
	if got, err := decode(data); err != nil || !proto.Equal(got, want) {
		t.Errorf("%s reads as %v, %v", file, got, err)
	}
	if got := must(proto.Marshal(want)); !bytes.Equal(got, data) {
		t.Errorf("%s is now written as %x", file, got)
	}
	if _, err := decode(protowire.AppendString(protowire.AppendTag(data, 99, protowire.BytesType), "new")); err != nil {
		t.Errorf("%s with an unknown field: %v", file, err)
	}
}

func TestProtobufFormats(t *testing.T) {
	checkFormat(t, "report.v1.binpb", report(), wire.DecodeReport)
	checkFormat(t, "totals.v1.binpb", totals(), wire.DecodeTotals)
	checkFormat(t, "report-groups.v1.binpb", groupedReport(), wire.DecodeReport)
	checkFormat(t, "totals-groups.v1.binpb", groupedTotals(), wire.DecodeTotals)
}

func TestRatiosFormat(t *testing.T) {
	data := sample(t, "ratios.v1.json")
	for _, text := range [][]byte{data, append([]byte(`{"new": [{}],`), data[1:]...)} {
		if got, err := wire.DecodeRatios(text); err != nil || !reflect.DeepEqual(got, ratios()) {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
	}
	var want bytes.Buffer
	if err := json.Compact(&want, data); err != nil {
		t.Fatal(err)
	}
	if got := must(wire.EncodeRatios(ratios())); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("now written as %s", got)
	}
	if got := must(wire.EncodeRatios(&schema.Ratios{})); !bytes.Contains(got, []byte(`"ratios":[]`)) {
		t.Errorf("no drops are written as %s, want an empty list", got)
	}
}

func checkRefused[M any](t *testing.T, valid func() M, encode func(M) ([]byte, error), decode func([]byte) (M, error), faults map[string]func(M)) {
	t.Helper()
	for name, spoil := range faults {
		m := valid()
		spoil(m)
		if _, err := decode(must(encode(m))); err == nil {
			t.Errorf("%T with %s was accepted", m, name)
		}
	}
}

func marshal[M proto.Message](m M) ([]byte, error) { return proto.Marshal(m) }

func TestMalformedMessagesAreRefused(t *testing.T) {
	nan, long := float32(math.NaN()), strings.Repeat("x", 300)
	checkRefused(t, report, marshal, wire.DecodeReport, map[string]func(*wire.Report){
		"a later version":  func(m *wire.Report) { m.Version++ },
		"no stamp":         func(m *wire.Report) { m.Stamp = nil },
		"a wildcard zone":  func(m *wire.Report) { m.Zone = "us/*" },
		"a zone in caps":   func(m *wire.Report) { m.Zone = "US/A" },
		"no service":       func(m *wire.Report) { m.Services[0].Service = "" },
		"a long name":      func(m *wire.Report) { m.Services[0].Buckets[0].Procedure = long },
		"a NaN rate":       func(m *wire.Report) { m.Services[0].Buckets[0].Rate = nan },
		"a negative rate":  func(m *wire.Report) { m.Services[0].Buckets[0].LastSecond = -1 },
		"too many dropped": func(m *wire.Report) { m.Services[0].Buckets[0].ShadowDropped = math.MaxUint64 },
		"too many buckets": func(m *wire.Report) {
			m.Services[0].Buckets = slices.Repeat(m.Services[0].Buckets, 2*wire.MaxBuckets+1)
		},
	})
	checkRefused(t, totals, marshal, wire.DecodeTotals, map[string]func(*wire.Totals){
		"no version":       func(m *wire.Totals) { m.Version = 0 },
		"no shard":         func(m *wire.Totals) { m.Shards = 0 },
		"a long service":   func(m *wire.Totals) { m.Service = long },
		"an infinite rate": func(m *wire.Totals) { m.Buckets[0].Rate = float32(math.Inf(1)) },
		"a NaN share":      func(m *wire.Totals) { m.Buckets[0].Grouped = nan },
		"a share over 1":   func(m *wire.Totals) { m.Buckets[0].Grouped = 1.5 },
	})
	checkRefused(t, ratios, wire.EncodeRatios, wire.DecodeRatios, map[string]func(*schema.Ratios){
		"a later version":   func(m *schema.Ratios) { m.Version++ },
		"a region for zone": func(m *schema.Ratios) { m.Zone = "us" },
		"no time to live":   func(m *schema.Ratios) { m.TTLMillis = 0 },
		"an endless life":   func(m *schema.Ratios) { m.TTLMillis = math.MaxInt64 },
		"a drop over 1":     func(m *schema.Ratios) { m.Ratios[0].Drop = 33 },
		"a negative share":  func(m *schema.Ratios) { m.Ratios[0].ShadowDrop = -0.1 },
	})
}

// fuzzDecoder checks that what is accepted can be passed on unchanged.
func fuzzDecoder[M any](f *testing.F, encode func(M) ([]byte, error), decode func([]byte) (M, error), files ...string) {
	for _, file := range files {
		data := sample(f, file)
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(data)
		if err != nil {
			return
		}
		first := must(encode(m))
		if m, err = decode(first); err != nil {
			t.Fatalf("refused once written again: %v", err)
		}
		if second := must(encode(m)); !bytes.Equal(first, second) {
			t.Fatalf("%q became %q", first, second)
		}
	})
}

func FuzzDecodeReport(f *testing.F) {
	fuzzDecoder(f, marshal, wire.DecodeReport, "report.v1.binpb", "report-groups.v1.binpb")
}

func FuzzDecodeTotals(f *testing.F) {
	fuzzDecoder(f, marshal, wire.DecodeTotals, "totals.v1.binpb", "totals-groups.v1.binpb")
}

func FuzzDecodeRatios(f *testing.F) {
	fuzzDecoder(f, wire.EncodeRatios, wire.DecodeRatios, "ratios.v1.json", "broadcast.v1.json")
}

func FuzzDecodeBroadcast(f *testing.F) {
	fuzzDecoder(f, wire.EncodeBroadcast, wire.DecodeBroadcast, "ratios.v1.json", "broadcast.v1.json")
}
