package archive

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

// A backlog measures how far behind a reader is, and what it has missed.
type backlog struct {
	log       *slog.Logger
	sometimes rate.Sometimes
	waiting   prometheus.Gauge
	lost      prometheus.Counter
	// oldest is when the stream stored the batch that is being handled.
	oldest atomic.Pointer[time.Time]
	lostAt atomic.Pointer[time.Time]

	// Losses up to this sequence number, in the stream created then, are counted.
	counted uint64
	created time.Time
	// last is the latest first delivery.
	last jetstream.SequencePair
}

func newBacklog(reader string, log *slog.Logger, reg prometheus.Registerer) *backlog {
	metrics, labels := promauto.With(reg), prometheus.Labels{"reader": reader}
	b := &backlog{
		log: log, sometimes: rate.Sometimes{Interval: 10 * time.Second},
		waiting: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "grl_archive_lag_records", Help: "Records in the stream that the reader has not finished with.", ConstLabels: labels}),
		lost: metrics.NewCounter(prometheus.CounterOpts{
			Name: "grl_archive_lost_records_total", Help: "Records that the stream discarded unread, at its limit of size or age, or as damaged.", ConstLabels: labels}),
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "grl_archive_lag_seconds", Help: "How long the records in the reader's hands have waited.", ConstLabels: labels,
	}, func() float64 {
		if oldest := b.oldest.Load(); oldest != nil {
			return time.Since(*oldest).Seconds()
		}
		return 0
	})
	return b
}

// check counts the records that left the stream before any copy of the reader
// was given them. The stream is asked first: a record that had gone by then, and
// is still undelivered afterwards, is surely lost. So there is no false alarm.
func (b *backlog) check(ctx context.Context, stream jetstream.Stream, consumer jetstream.Consumer) error {
	held, err := stream.Info(ctx)
	if err != nil {
		return err
	}
	place, err := consumer.Info(ctx)
	if err != nil {
		return err
	}
	b.waiting.Set(float64(place.NumPending) + float64(place.NumAckPending))
	if !held.Created.Equal(b.created) {
		b.created, b.counted = held.Created, 0
	}
	// A first write that meets a full disk uses its number up, and is sent again.
	atLimit := time.Since(held.Created) >= held.Config.MaxAge || int64(held.State.Bytes) > held.Config.MaxBytes/2
	if held.State.FirstSeq == 2 && !atLimit {
		b.counted = max(b.counted, 1)
	}
	if safe := max(b.counted, place.Delivered.Stream); held.State.FirstSeq > safe+1 {
		b.counted = held.State.FirstSeq - 1
		b.lost.Add(float64(b.counted - safe))
		b.lostAt.Store(new(time.Now()))
		b.sometimes.Do(func() {
			b.log.Error("the archive stream overflowed, and records are lost", "records", b.counted-safe, "oldest_kept", held.State.FirstTime)
		})
	}
	return nil
}

// delivered counts the records that the server stepped over between two deliveries
// in a row, as it does with one that is damaged.
func (b *backlog) delivered(meta *jetstream.MsgMetadata) {
	if meta.NumDelivered > 1 {
		return
	}
	before, now := b.last, meta.Sequence
	b.last = now
	if safe := max(before.Stream, b.counted); now.Consumer == before.Consumer+1 && now.Stream > safe+1 {
		b.lost.Add(float64(now.Stream - safe - 1))
		b.lostAt.Store(new(time.Now()))
		b.sometimes.Do(func() {
			b.log.Error("records of the archive stream are damaged or gone; reading on", "records", now.Stream-safe-1)
		})
	}
}
