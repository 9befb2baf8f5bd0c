// Package retry waits out the outages of NATS, Kafka and the history store. It
// is not offered to other programs.
package retry

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second
	// A restart or a change of leader is over by then, and not worth a warning.
	worthWarning = time.Second
)

// An Outage tracks the attempts at one job. It logs an outage once, not once
// for each attempt. Only Err may be called from other goroutines.
type Outage struct {
	Log *slog.Logger
	// Job completes the words "cannot" and "can".
	Job string

	since  time.Time
	pause  time.Duration
	warned bool

	mu  sync.Mutex
	err error
}

// Until calls try until it returns nil, or else returns its last error when ctx ends.
func (o *Outage) Until(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			o.Over()
			return nil
		}
		if !o.Wait(ctx, err) {
			return err
		}
	}
}

// Wait notes a failure and pauses. It returns false if ctx has ended.
func (o *Outage) Wait(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	if o.swap(err) == nil {
		o.since, o.pause = time.Now(), firstPause
	}
	if !o.warned && time.Since(o.since) > worthWarning {
		o.warned = true
		o.Log.Warn("cannot "+o.Job+"; retrying", "error", err)
	}
	o.pause = min(2*o.pause, lastPause)
	return Pause(ctx, o.pause)
}

// Over notes a success.
func (o *Outage) Over() {
	if o.swap(nil) != nil && o.warned {
		o.warned = false
		o.Log.Info("can " + o.Job + " again")
	}
}

// Err returns the error of the last attempt.
func (o *Outage) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

func (o *Outage) swap(err error) (was error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	was, o.err = o.err, err
	return was
}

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
