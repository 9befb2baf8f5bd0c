package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/retry"
)

const (
	maxQueuedBytes = 64 << 20
	// What a queued record costs beyond its bytes.
	queueOverhead = 256
	// An election is over by then.
	troubleAfter = 3 * time.Second
)

// PublisherStats count records.
type PublisherStats struct{ Published, Queued, Lost int }

// A Publisher puts records into the stream from a bounded queue, so that whoever
// adds them never waits. Each is one write, and so one sync on a server that
// syncs every write: a zone's whole second, not a report.
type Publisher struct {
	js        jetstream.JetStream
	limits    Limits
	log       *slog.Logger
	wake      chan struct{}
	sometimes rate.Sometimes
	outage    *retry.Outage

	// Whether the stream has been provisioned since this many reconnects.
	provisioned bool
	reconnects  uint64

	mu    sync.Mutex
	queue []*nats.Msg
	bytes int
	stats PublisherStats
}

// NewPublisher returns a Publisher that has not started.
func NewPublisher(nc *nats.Conn, limits Limits, log *slog.Logger) (*Publisher, error) {
	js, err := newJetStream(nc)
	if err != nil {
		return nil, err
	}
	return &Publisher{
		js: js, limits: limits, log: log, wake: make(chan struct{}, 1), sometimes: rate.Sometimes{Interval: time.Minute},
		outage: retry.NewOutage(log, "add to the archive stream"),
	}, nil
}

// Add queues a record. A full queue loses its oldest.
func (p *Publisher) Add(r *wire.Record) {
	data, err := proto.Marshal(r)
	if err != nil {
		p.lose(1, err.Error())
		return
	}
	p.mu.Lock()
	p.queue = append(p.queue, &nats.Msg{Subject: bus.ArchiveSubject(schema.Zone(r.Zone), bits.TrailingZeros64(r.Shards)), Data: data})
	p.bytes += len(data) + queueOverhead
	lost := 0
	for ; p.bytes > maxQueuedBytes; lost++ {
		p.pop()
	}
	p.mu.Unlock()
	if lost > 0 {
		p.lose(lost, "the queue for JetStream is full")
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// pop needs the lock, and returns nil if the queue is empty.
func (p *Publisher) pop() *nats.Msg {
	if len(p.queue) == 0 {
		return nil
	}
	msg := p.queue[0]
	p.queue[0], p.queue = nil, p.queue[1:]
	p.bytes -= len(msg.Data) + queueOverhead
	return msg
}

func (p *Publisher) lose(records int, why string) {
	p.mu.Lock()
	p.stats.Lost += records
	p.mu.Unlock()
	p.sometimes.Do(func() { p.log.Error("archive records are lost", "records", records, "cause", why) })
}

// Stats returns the running figures.
func (p *Publisher) Stats() PublisherStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.Queued = len(p.queue)
	return s
}

// Trouble says why records have not been stored for some time, or returns nil.
func (p *Publisher) Trouble() error {
	if err := p.outage.Lasting(troubleAfter); err != nil {
		return fmt.Errorf("the archive cannot be written, so counts are not reaching history: %w", err)
	}
	return nil
}

// Run publishes until ctx ends, and then takes up to 3 s to empty the queue.
func (p *Publisher) Run(ctx context.Context) {
	work, cancel := retry.Grace(ctx, drainTime)
	defer cancel()
	for {
		last := ctx.Err() != nil
		p.mu.Lock()
		msg := p.pop()
		p.mu.Unlock()
		if msg == nil {
			if last {
				return
			}
			select {
			case <-p.wake:
			case <-ctx.Done():
			}
			continue
		}
		if err := p.outage.Until(work, func() error { return p.publish(work, msg) }); err != nil {
			p.log.Error("stopping with archive records that JetStream did not take; they are lost", "records", 1+p.Stats().Queued, "error", err)
			return
		}
	}
}

// publish can store a record twice, if an answer is lost. Readers expect that.
func (p *Publisher) publish(ctx context.Context, msg *nats.Msg) error {
	// A server that came back empty may have been given a stream with the default limits.
	if reconnects := p.js.Conn().Stats().Reconnects; !p.provisioned || reconnects != p.reconnects {
		if _, err := provision(ctx, p.js, p.limits); errors.Is(err, errLimitsRefused) {
			p.log.Warn("the archive stream keeps the limits that it had", "error", err)
		} else if err != nil {
			return err
		}
		if err := fit(ctx, p.js); err != nil {
			p.log.Warn("cannot fit the archive stream to its volume", "error", err)
		}
		p.reconnects = reconnects
	}
	_, err := p.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if bus.TooLarge(err) {
		p.lose(1, err.Error())
		return nil
	}
	p.provisioned = err == nil
	if err == nil {
		p.mu.Lock()
		p.stats.Published++
		p.mu.Unlock()
	}
	return err
}
