package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/grl/grl/streams/retry"
)

const (
	// A record can wait a day in JetStream while other regions write on, so a
	// range's records are looked for among those up to this much newer.
	maxLateness = 25 * time.Hour
	// A range that is under way survives an outage this long.
	rangePatience = 15 * time.Second
)

var errWithheld = errors.New("the broker has the record, and keeps answering without it")

// ReadRange yields the messages with from <= Time < to that the topic holds
// now. Each partition is in the order of writing, and they are merged by time.
// It holds one fetch for each partition. An error ends the sequence.
func ReadRange(ctx context.Context, cfg Config, from, to time.Time) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := readRange(ctx, cfg, from, to, func(m Message) bool { return yield(m, nil) }); err != nil {
			yield(Message{}, err)
		}
	}
}

func readRange(ctx context.Context, cfg Config, from, to time.Time, yield func(Message) bool) error {
	c, err := cfg.open()
	if err != nil {
		return err
	}
	defer c.close()
	count, err := c.partitions(ctx)
	if err != nil {
		return err
	}
	cursors := make([]*cursor, count)
	for partition := range cursors {
		cursors[partition] = &cursor{client: c, partition: partition, from: from, to: to}
		if err := cursors[partition].seek(ctx); err != nil {
			return fmt.Errorf("topic %s, partition %d: %w", c.topic, partition, err)
		}
	}
	for {
		var oldest *cursor
		for _, cur := range cursors {
			if err := cur.fill(ctx); err != nil {
				return fmt.Errorf("topic %s, partition %d, offset %d: %w", c.topic, cur.partition, cur.next, err)
			}
			if len(cur.held) > 0 && (oldest == nil || cur.held[0].Time.Before(oldest.held[0].Time)) {
				oldest = cur
			}
		}
		if oldest == nil || !yield(oldest.held[0]) {
			return nil
		}
		oldest.held = oldest.held[1:]
	}
}

// A cursor is one partition's part of a range.
type cursor struct {
	*client
	partition int
	from, to  time.Time
	next, end int64
	held      []Message
}

func (c *cursor) seek(ctx context.Context) (err error) {
	if c.end, err = c.offset(ctx, kafkago.LastOffsetOf(c.partition)); err != nil {
		return err
	}
	if c.next, err = c.offsetAt(ctx, c.from); err != nil {
		return err
	}
	c.end, err = c.offsetAt(ctx, c.to.Add(maxLateness))
	return err
}

// offsetAt returns where messages first reach a time, or else the end.
func (c *cursor) offsetAt(ctx context.Context, at time.Time) (int64, error) {
	// A negative timestamp would be another question altogether.
	offset, err := c.offset(ctx, kafkago.OffsetRequest{Partition: c.partition, Timestamp: max(0, at.UnixMilli())})
	if offset < 0 {
		offset = c.end
	}
	return min(offset, c.end), err
}

// fill reads on until it holds a message of the range, or has none left.
func (c *cursor) fill(ctx context.Context) error {
	for len(c.held) == 0 && c.next < c.end {
		patience, cancel := context.WithTimeout(ctx, rangePatience)
		outage := retry.NewOutage(c.log, "read from Kafka")
		err := outage.Until(patience, func() (err error) {
			from := c.next
			if c.held, c.next, err = c.fetch(ctx, c.partition, from, from+1, followWait); err == nil && c.next == from {
				return errWithheld
			}
			return err
		})
		cancel()
		if err != nil {
			return err
		}
		c.held = slices.DeleteFunc(c.held, func(m Message) bool {
			return m.Offset >= c.end || m.Time.Before(c.from) || !m.Time.Before(c.to)
		})
	}
	return nil
}
