package kafka

import (
	"context"
	"time"
)

// FetchFirst asks a partition for its first messages, of which there should be atLeast.
func FetchFirst(ctx context.Context, cfg Config, partition int, atLeast int64) error {
	c, err := cfg.open()
	if err != nil {
		return err
	}
	_, _, err = c.fetch(ctx, partition, 0, atLeast, 10*time.Millisecond)
	return err
}
