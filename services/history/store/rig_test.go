package store

import (
	"reflect"
	"testing"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

// t0 is a midnight.
const t0 = 20_000 * day

var wholeService = usage.Series{Service: "maps"}

func at(second int64) time.Time { return time.Unix(second, 0).UTC() }

// A rig is a store with a clock that the test sets.
type rig struct {
	*Store
	tb  testing.TB
	dir string
	now int64
}

func newRig(tb testing.TB, cfg Config) *rig {
	r := &rig{tb: tb, dir: tb.TempDir(), now: t0 + 30*day}
	cfg.Now = func() time.Time { return at(r.now) }
	r.open(cfg)
	tb.Cleanup(func() { r.must(r.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) open(cfg Config) {
	s, err := Open(r.dir, cfg)
	r.must(err)
	r.Store = s
}

func (r *rig) restart() {
	r.must(r.Close())
	r.open(r.cfg)
}

func (r *rig) ingest(records ...*wire.Record) Ingested {
	r.tb.Helper()
	result, err := r.Ingest(r.tb.Context(), records, Position{})
	r.must(err)
	return result
}

func (r *rig) maintain() {
	r.tb.Helper()
	r.must(r.Maintain(r.tb.Context(), at(r.now)))
}

// pass has a zone report another service for long enough to move time on.
func (r *rig) pass(zone string, to int64) {
	var records []*wire.Record
	for i := range int64(witnesses) {
		records = append(records, second(zone, to+i*minute, "clock"))
	}
	r.ingest(records...)
}

func (r *rig) points(s usage.Series, from, to, step int64) []usage.Point {
	r.tb.Helper()
	answer, err := r.Read(r.tb.Context(), usage.Query{Series: []usage.Series{s}, From: at(from), To: at(to), Step: time.Duration(step) * time.Second})
	r.must(err)
	return answer[0]
}

func (r *rig) export(service string) (all []usage.Row) {
	r.tb.Helper()
	for row, err := range r.Export(r.tb.Context(), service, time.Time{}, time.Time{}) {
		r.must(err)
		all = append(all, row)
	}
	return all
}

func (r *rig) count(from string) (n int) {
	r.tb.Helper()
	r.must(r.readers.QueryRow(`SELECT count(*) FROM ` + from).Scan(&n))
	return n
}

func (r *rig) size() int64 {
	size, err := r.Size(r.tb.Context())
	r.must(err)
	return size
}

func second(zone string, second int64, service string, buckets ...*wire.BucketRecord) *wire.Record {
	return &wire.Record{
		Version: wire.Version, Source: "test", Zone: zone, Shards: wire.AllShards, Second: second,
		Services: []*wire.ServiceRecord{{Service: service, Buckets: buckets}},
	}
}

func bucket(caller, procedure string, offered uint64) *wire.BucketRecord {
	return &wire.BucketRecord{Caller: caller, Procedure: procedure, Offered: offered}
}

func eats(zone string, when int64, offered uint64) *wire.Record {
	return second(zone, when, "maps", bucket("eats", "/geocode", offered))
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
