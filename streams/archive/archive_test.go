package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, server *natstest.Server) *nats.Conn {
	nc, err := bus.Connect(server.URL(), t.Name(), quiet)
	must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// ended makes Run do only what it does on its way out.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func record(second, bytes int) *wire.Record {
	return &wire.Record{Version: wire.Version, Source: "agg", Zone: "us/a", Shards: wire.AllShards, Second: int64(second),
		Services: []*wire.ServiceRecord{{Service: strings.Repeat("s", bytes)}}}
}

func publish(t testing.TB, nc *nats.Conn, limits Limits, records, bytes int) {
	t.Helper()
	p, err := NewPublisher(nc, limits, quiet)
	must(t, err)
	for i := range records {
		p.Add(record(i+1, bytes))
	}
	if p.Run(ended()); p.Stats() != (PublisherStats{Published: records}) {
		t.Fatalf("of %d records: %+v", records, p.Stats())
	}
}

func newReader(t *testing.T, nc *nats.Conn) *Reader {
	r, err := NewReader(nc, "test", quiet, nil)
	must(t, err)
	return r
}

func drain(t *testing.T, r *Reader) (read int) {
	must(t, r.Run(ended(), func(_ context.Context, batch []Message) error {
		read += len(batch)
		return nil
	}))
	return read
}

func TestOnlyAHandledBatchIsAcknowledged(t *testing.T) {
	t.Parallel()
	nc := connect(t, natstest.Start(t))
	publish(t, nc, Limits{}, 100, 4)
	refused := errors.New("disk full")
	if err := newReader(t, nc).Run(t.Context(), func(context.Context, []Message) error { return refused }); !errors.Is(err, refused) {
		t.Errorf("Run returned %v", err)
	}
	read := 0
	polltest.Until(t, "the batch to come again", func() bool { read += drain(t, newReader(t, nc)); return read >= 100 })
	if read += drain(t, newReader(t, nc)); read != 100 {
		t.Errorf("read %d records of 100", read)
	}
}

func TestRecordsOutlastARestartAndAReaderOutlastsAnEmptyStore(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	limits := Limits{MaxAge: time.Minute}
	p, err := NewPublisher(connect(t, server), limits, quiet)
	must(t, err)
	r := newReader(t, connect(t, server))
	var seen sync.Map
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { p.Run(t.Context()) })
	running.Go(func() {
		_ = r.Run(t.Context(), func(_ context.Context, batch []Message) error {
			for _, m := range batch {
				record, _ := wire.DecodeRecord(m.Value)
				seen.Store(int(record.GetSecond()), true)
			}
			return nil
		})
	})
	for i, restart := range []func(){server.Restart, server.Restart, server.RestartEmpty} {
		server.Stop()
		p.Add(record(i+1, 4))
		restart()
		polltest.Until(t, fmt.Sprint("record ", i+1), func() bool { _, ok := seen.Load(i + 1); return ok })
	}
	stream, err := p.js.Stream(t.Context(), Stream)
	must(t, err)
	if cfg := stream.CachedInfo().Config; cfg.MaxAge != limits.MaxAge || cfg.MaxBytes != defaultMaxBytes {
		t.Errorf("the recreated stream has %+v", cfg)
	}
	if lost := testutil.ToFloat64(r.backlog.lost); lost != 0 {
		t.Errorf("%v records were taken for lost", lost)
	}
}

func TestARecordThatIsTooLargeDoesNotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	const maxPayload, maxMessage = 8192, 2048
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(file, fmt.Append(nil, "max_payload: ", maxPayload), 0o600))
	server, err := embedded.Start(embedded.Config{DataDir: t.TempDir(), File: file})
	must(t, err)
	defer server.Close()
	nc, err := bus.Connect(server.URL(), t.Name(), quiet)
	must(t, err)
	defer nc.Close()
	p, err := NewPublisher(nc, Limits{}, quiet)
	must(t, err)
	stream, err := provision(t.Context(), p.js, Limits{})
	must(t, err)
	cfg := stream.CachedInfo().Config
	cfg.MaxMsgSize = maxMessage
	_, err = p.js.UpdateStream(t.Context(), cfg)
	must(t, err)

	for i, bytes := range []int{maxPayload, 4, maxMessage, 4} {
		p.Add(record(i+1, bytes))
	}
	if p.Run(ended()); p.Stats() != (PublisherStats{Published: 2, Lost: 2}) {
		t.Errorf("got %+v, want the two small records published and the others lost", p.Stats())
	}
}

func TestOverflowIsCounted(t *testing.T) {
	t.Parallel()
	const records = 200
	small := Limits{MaxBytes: 50_000}
	expectAccounted := func(t *testing.T, r *Reader, read, published int) {
		if lost := int(testutil.ToFloat64(r.backlog.lost)); lost == 0 || lost+read != published {
			t.Errorf("%d records were read and %d lost, of %d", read, lost, published)
		}
	}
	t.Run("while no reader runs", func(t *testing.T) {
		t.Parallel()
		server := natstest.Start(t)
		nc := connect(t, server)
		drain(t, newReader(t, nc))
		publish(t, nc, small, records, 1000)
		server.Restart()
		r := newReader(t, connect(t, server))
		expectAccounted(t, r, drain(t, r), records)
	})
	t.Run("by age", func(t *testing.T) {
		t.Parallel()
		nc := connect(t, natstest.Start(t))
		r := newReader(t, nc)
		drain(t, r)
		publish(t, nc, Limits{MaxAge: 100 * time.Millisecond}, 5, 4)
		polltest.Until(t, "the records to expire", func() bool {
			info, err := r.stream.Info(t.Context())
			return err == nil && info.State.Msgs == 0
		})
		expectAccounted(t, r, drain(t, r), 5)
	})
	t.Run("while a reader is stuck", func(t *testing.T) {
		t.Parallel()
		nc := connect(t, natstest.Start(t))
		publish(t, nc, small, 3, 1000)
		r, read := newReader(t, nc), 0
		stuck, free, done := make(chan struct{}), make(chan struct{}), make(chan error)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			done <- r.Run(ctx, func(_ context.Context, batch []Message) error {
				if read == 0 {
					close(stuck)
					<-free
				}
				read += len(batch)
				return nil
			})
		}()
		<-stuck
		publish(t, nc, small, records, 1000)
		polltest.Until(t, "the loss to show", func() bool { return testutil.ToFloat64(r.backlog.lost) > 0 })
		if r.backlog.oldest.Load() == nil || testutil.ToFloat64(r.backlog.waiting) == 0 {
			t.Error("no lag shows")
		}
		close(free)
		stop()
		must(t, <-done)
		expectAccounted(t, r, read, 3+records)
	})
}

func TestAFullQueueLosesItsOldest(t *testing.T) {
	t.Parallel()
	p, err := NewPublisher(connect(t, natstest.Start(t)), Limits{}, quiet)
	must(t, err)
	const records, fit = 70, maxQueuedBytes/(1<<20) - 1
	for i := range records {
		p.Add(record(i+1, 1<<20))
	}
	if s := p.Stats(); s != (PublisherStats{Queued: fit, Lost: records - fit}) {
		t.Errorf("got %+v", s)
	}
}

// BenchmarkPublish stores records of 128 KiB, the size at which a second is
// split, on the embedded server, which syncs each one.
func BenchmarkPublish(b *testing.B) {
	const records, bytes = 16, 128 << 10
	nc := connect(b, natstest.Start(b))
	b.SetBytes(records * bytes)
	for b.Loop() {
		publish(b, nc, Limits{}, records, bytes)
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
}

func TestLimitsThatTheServerRefusesLeaveTheStreamWorking(t *testing.T) {
	t.Parallel()
	nc, err := bus.Connect(natstest.Start(t).URL(), t.Name(), quiet)
	must(t, err)
	defer nc.Close()
	p, err := NewPublisher(nc, Limits{MaxBytes: 1 << 60}, quiet)
	must(t, err)
	_, err = provision(t.Context(), p.js, Limits{})
	must(t, err)
	p.Add(record(1, 4))
	if p.Run(ended()); p.Stats() != (PublisherStats{Published: 1}) {
		t.Errorf("got %+v, want the record published", p.Stats())
	}
}
