// Package retry waits out the outages of NATS, Kafka and the stores, and logs
// each once. It is not offered to other programs.
package retry

import (
	"context"
	"time"
)

// Pause reports whether d passed before ctx ended.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Grace returns a context that ends a while after ctx, for finishing up.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(d, cancel) })
	return grace, func() { stop(); cancel() }
}
