package store

import (
	"context"

	"github.com/cespare/xxhash/v2"
)

// An Offset is where to resume in a partition.
//
// A topic that was deleted and created again may have grown past Next. So read
// from Next-1, and if OffsetAfter of that message is not this Offset, call
// ForgetOffsets and start over. Reading a record again does no harm.
type Offset struct {
	Next int64
	// Sum is a hash of the message before Next.
	Sum uint64
}

// OffsetAfter returns the Offset to save once a message has been read.
func OffsetAfter(offset int64, value []byte) Offset {
	return Offset{Next: offset + 1, Sum: xxhash.Sum64(value)}
}

// A Position holds the offsets of the partitions that a batch came from. A feed
// that keeps its own place gives the zero Position.
type Position struct {
	Topic   string
	Offsets map[int]Offset
}

// Offsets returns where to resume in each partition of a topic that has been read.
func (s *Store) Offsets(ctx context.Context, topic string) (map[int]Offset, error) {
	offsets := map[int]Offset{}
	err := s.read(ctx, func(t *tx) error {
		var partition int
		var next, sum int64
		return t.each(`SELECT part, next, sum FROM offsets WHERE topic = ?`, args{topic}, func() error {
			offsets[partition] = Offset{next, uint64(sum)}
			return nil
		}, &partition, &next, &sum)
	})
	return offsets, err
}

// ForgetOffsets has a topic read from its start again.
func (s *Store) ForgetOffsets(ctx context.Context, topic string) error {
	return s.write(ctx, func(t *tx) error { return t.exec(`DELETE FROM offsets WHERE topic = ?`, topic) })
}
