package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka/kafkatest"
	"github.com/grl/grl/streams/polltest"
)

func TestHistoryAndReplayBelieveTheSameRecords(t *testing.T) {
	t.Parallel()
	// Masks overlap and counts are small, so ties of every kind are common. Each
	// mask has a caller of its own, to show which record was believed.
	const seconds, zones, replicas = 60, 2, 5
	random := rand.New(rand.NewPCG(1, 2))
	var records []*wire.Record
	for i := range seconds * zones * replicas {
		r := record(int64(i/(zones*replicas)), 2+random.Uint64N(2))
		r.Zone, r.Shards = fmt.Sprint("us/z", i%zones), 1+random.Uint64N(7)
		b := r.Services[0].Buckets[0]
		b.Caller, b.Dropped, b.ShadowDropped = fmt.Sprint("mask", r.Shards), random.Uint64N(2), random.Uint64N(2)
		records = append(records, r)
	}
	broker := kafkatest.Start(t)
	kafkatest.Write(t, broker, records...)

	type cell struct {
		second int64
		zone   schema.Zone
		caller string
	}
	replayed, stored := map[cell]wire.Counts{}, map[cell]wire.Counts{}
	for second, err := range (replay.Kafka{Brokers: broker.Brokers}).Seconds(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range second.Counts {
			replayed[cell{second.Time.Unix(), c.Zone, c.Caller}] = wire.Counts{Offered: c.Offered, Dropped: c.Dropped, ShadowDropped: c.ShadowDropped}
		}
	}
	h := start(t, Config{Dir: t.TempDir(), Kafka: &broker})
	polltest.Until(t, "the records", func() bool { return testutil.ToFloat64(h.metrics.records) == float64(len(records)) })
	for row, err := range h.store.Export(t.Context(), "maps", time.Time{}, time.Time{}) {
		if err != nil {
			t.Fatal(err)
		}
		stored[cell{row.Time, row.Zone, row.Caller}] = wire.Counts{Offered: row.Offered, Dropped: row.Dropped, ShadowDropped: row.ShadowDropped}
	}
	if len(stored) < seconds*zones || !maps.Equal(stored, replayed) {
		t.Errorf("history has %v\nand replay %v", stored, replayed)
	}
}
