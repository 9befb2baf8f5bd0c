package replay

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka"
)

// Kafka is a Source that reads a range of the archive. It joins no consumer
// group and writes nothing.
type Kafka struct {
	// Brokers are host:port, and Topic defaults to grl.archive.
	Brokers []string
	Topic   string
	// TLS is nil for plain text.
	TLS *tls.Config
	// SASL is plain, scram-sha-256 or scram-sha-512, or empty for no login.
	SASL, User, Password string

	// From and To bound the range, where they are set. To is not included.
	From, To time.Time
	// Service, if set, leaves the others out.
	Service string
}

var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Seconds implements [Source].
func (k Kafka) Seconds(ctx context.Context) iter.Seq2[Second, error] {
	return func(yield func(Second, error) bool) {
		if err := k.read(ctx, yield); err != nil {
			yield(Second{}, err)
		}
	}
}

func (k Kafka) read(ctx context.Context, yield func(Second, error) bool) (err error) {
	part := span{k.From, cmp.Or(k.To, endOfTime)}
	if err := part.check(); err != nil {
		return err
	}
	cfg := kafka.Config{Brokers: k.Brokers, Topic: k.Topic, TLS: k.TLS}
	if k.SASL != "" {
		if cfg.SASL, err = kafka.Login(k.SASL, k.User, k.Password); err != nil {
			return err
		}
	}
	var r reducer
	release := func(end bool) bool {
		for s := range r.ready(end) {
			s.LeadIn = part.leadsIn(s.Time)
			if !yield(s, nil) {
				return false
			}
		}
		return true
	}
	for m, err := range kafka.ReadRange(ctx, cfg, part.from.Add(-leadIn), part.to) {
		if err != nil {
			return fmt.Errorf("reading Kafka: %w", err)
		}
		err = k.take(&r, part, m.Value)
		if err != nil && !part.leadsIn(m.Time) && !yield(Second{}, &SkippedRecord{Partition: m.Partition, Offset: m.Offset, Cause: err.Error()}) || !release(false) {
			return nil
		}
	}
	release(true)
	return nil
}

// take gives the reducer what is wanted of a record, or says why it cannot.
func (k Kafka) take(r *reducer, part span, value []byte) error {
	record, err := wire.DecodeRecord(value)
	if err != nil {
		return err
	}
	if k.Service != "" {
		record.Services = slices.DeleteFunc(record.Services, func(s *wire.ServiceRecord) bool { return s.Service != k.Service })
	}
	second := time.Unix(record.Second, 0).UTC()
	if len(record.Services) == 0 || part.tooEarly(second) || part.tooLate(second) || r.add(record) {
		return nil
	}
	return fmt.Errorf("written too late: %s had been replayed without it; a shorter range would wait for it", second.Format(time.RFC3339))
}
