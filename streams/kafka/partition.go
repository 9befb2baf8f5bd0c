package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const fetchBytes = 1 << 20

var errNoTopic = errors.New("does not exist; grl archiver creates it")

// partitions returns how many the topic has. They are numbered from 0.
func (c *client) partitions(ctx context.Context) (int, error) {
	meta, err := c.api.Metadata(ctx, &kafkago.MetadataRequest{Topics: []string{c.topic}})
	if err != nil {
		return 0, fmt.Errorf("reach Kafka at %s: %w", c.api.Addr, err)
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

// fetch returns some messages from an offset on, or none if none come in time.
// It fails if the partition ends before atLeast, as it does for a moment under a
// new leader, so that a reader does not take that for offsets with no message.
func (c *client) fetch(ctx context.Context, partition int, from, atLeast int64, wait time.Duration) (messages []Message, err error) {
	resp, err := c.api.Fetch(ctx, &kafkago.FetchRequest{
		Topic: c.topic, Partition: partition, Offset: from, MinBytes: 1, MaxBytes: fetchBytes, MaxWait: wait,
	})
	if err != nil {
		return nil, err
	}
	if resp.Error != nil {
		return nil, resp.Error
	}
	if resp.HighWatermark < atLeast {
		return nil, fmt.Errorf("partition %d is readable only up to offset %d of %d", partition, resp.HighWatermark, atLeast)
	}
	for {
		record, err := resp.Records.ReadRecord()
		if errors.Is(err, io.EOF) {
			return messages, nil
		}
		if err != nil {
			return nil, err
		}
		// A broker sends whole batches, and the first can begin before the offset.
		if record.Offset < from {
			continue
		}
		value, err := kafkago.ReadAll(record.Value)
		if err != nil {
			return nil, err
		}
		messages = append(messages, Message{Partition: partition, Offset: record.Offset, Time: record.Time, Value: value})
	}
}
