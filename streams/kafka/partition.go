package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

const fetchBytes = 1 << 20

var errNoTopic = errors.New("does not exist; grl archiver creates it")

// partitions returns how many the topic has. They are numbered from 0.
func (c *client) partitions(ctx context.Context) (int, error) {
	meta, err := c.api.Metadata(ctx, &kafkago.MetadataRequest{Topics: []string{c.topic}})
	if err != nil {
		return 0, fmt.Errorf("reach Kafka at %s: %w", strings.Join(c.transport.named, ","), err)
	}
	err = errNoTopic
	for _, topic := range meta.Topics {
		if topic.Error == nil && len(topic.Partitions) > 0 {
			return len(topic.Partitions), nil
		}
		if topic.Error != nil && !errors.Is(topic.Error, kafkago.UnknownTopicOrPartition) {
			err = topic.Error
		}
	}
	return 0, fmt.Errorf("topic %s: %w", c.topic, err)
}

// offset asks for the first, the last, or the first at or after a time. It is
// -1 if no message is that recent.
func (c *client) offset(ctx context.Context, ask kafkago.OffsetRequest) (int64, error) {
	resp, err := c.api.ListOffsets(ctx, &kafkago.ListOffsetsRequest{Topics: map[string][]kafkago.OffsetRequest{c.topic: {ask}}})
	if err != nil {
		return 0, err
	}
	found := resp.Topics[c.topic][0] // the library makes an entry for each question
	offset := max(found.FirstOffset, found.LastOffset)
	for at := range found.Offsets {
		offset = at
	}
	return offset, found.Error
}

// fetch returns some messages from an offset on, or none if none come in time, and
// the offset to ask for next. That moves only past what the broker has sent: one
// with tiered storage answers with nothing while it fetches from there.
// It fails if the partition ends before atLeast, as it does for a moment under a
// new leader.
func (c *client) fetch(ctx context.Context, partition int, from, atLeast int64, wait time.Duration) (messages []Message, next int64, err error) {
	resp, err := c.api.Fetch(ctx, &kafkago.FetchRequest{
		Topic: c.topic, Partition: partition, Offset: from, MinBytes: 1, MaxBytes: fetchBytes, MaxWait: wait,
	})
	if err != nil {
		return nil, from, err
	}
	if resp.Error != nil {
		return nil, from, resp.Error
	}
	if resp.HighWatermark < atLeast {
		return nil, from, fmt.Errorf("partition %d is readable only up to offset %d of %d", partition, resp.HighWatermark, atLeast)
	}
	next = pastBatches(resp.Records, from)
	for {
		record, err := resp.Records.ReadRecord()
		if errors.Is(err, io.EOF) {
			return messages, next, nil
		}
		if err != nil {
			return nil, from, err
		}
		// A broker sends whole batches, and the first can begin before the offset.
		if record.Offset < from {
			continue
		}
		value, err := kafkago.ReadAll(record.Value)
		if err != nil {
			return nil, from, err
		}
		messages = append(messages, Message{Partition: partition, Offset: record.Offset, Time: record.Time, Value: value})
		next = max(next, record.Offset+1)
	}
}

// pastBatches returns an offset past the start of each batch of an answer. It
// covers those that yield no record: a transaction's marker, or one emptied by compaction.
func pastBatches(records kafkago.RecordReader, from int64) int64 {
	next := from
	if stream, ok := records.(*protocol.RecordStream); ok {
		for _, batch := range stream.Records {
			if b, ok := batch.(interface{ Offset() int64 }); ok {
				next = max(next, from+1, b.Offset()+1)
			}
		}
	}
	return next
}
