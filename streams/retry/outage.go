package retry

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	firstPause = 100 * time.Millisecond
	lastPause  = time.Second
	// A restart or a change of leader is over by then, and not worth a warning.
	worthWarning = time.Second
)

// An Outage tracks the attempts at one job. It logs a line when they begin to
// fail and one when they succeed again, not one for each attempt. It is safe
// for concurrent use.
type Outage struct {
	Log *slog.Logger
	// Began and Ended are the two lines.
	Began, Ended string
	// After is how long failures may last without a line.
	After time.Duration
	// EachCause also logs when the error changes, for a job that has several
	// ways to fail of which one may last.
	EachCause bool

	mu     sync.Mutex
	err    error
	since  time.Time
	pause  time.Duration
	logged error
}

// NewOutage returns the usual Outage. job completes the words "cannot" and "can".
func NewOutage(log *slog.Logger, job string) *Outage {
	return &Outage{Log: log, Began: "cannot " + job + "; retrying", Ended: "can " + job + " again", After: worthWarning}
}

// Note takes the result of an attempt. attrs join the line, if there is one.
func (o *Outage) Note(err error, attrs ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil && err != nil {
		o.since, o.pause = time.Now(), 0
	}
	o.err = err
	switch {
	case err == nil && o.logged != nil:
		o.logged = nil
		o.Log.Info(o.Ended, attrs...)
	case err == nil || time.Since(o.since) < o.After:
	case o.logged == nil || o.EachCause && o.logged.Error() != err.Error():
		o.logged = err
		o.Log.With(attrs...).Warn(o.Began, "error", err)
	}
}

// Err returns the error of the last attempt.
func (o *Outage) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// Lasting is Err, once attempts have failed for at least d.
func (o *Outage) Lasting(d time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.since) < d {
		return nil
	}
	return o.err
}

// Wait notes a failure and pauses, for longer each time. It returns false if ctx has ended.
func (o *Outage) Wait(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	o.Note(err)
	return Pause(ctx, o.nextPause())
}

func (o *Outage) nextPause() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pause = min(max(2*o.pause, firstPause), lastPause)
	return o.pause
}

// Until calls try until it returns nil, or else returns its last error when ctx ends.
func (o *Outage) Until(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			o.Note(nil)
			return nil
		}
		if !o.Wait(ctx, err) {
			return err
		}
	}
}
