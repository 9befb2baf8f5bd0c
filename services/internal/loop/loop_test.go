package loop_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/loop"
	"github.com/grl/grl/services/internal/loop/looptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// An echo is a core that says what it is given, and is cold after each Restart
// until the test warms it.
type echo struct {
	warm  bool
	queue []error
}

func (e *echo) Restart(pace.Instant)   { e.warm = false }
func (e *echo) Warm(pace.Instant) bool { return e.warm }

func (e *echo) Advance(pace.Instant) (out []error) {
	out, e.queue = e.queue, nil
	return out
}

func (e *echo) Next() time.Duration {
	if len(e.queue) > 0 {
		return 0
	}
	return pace.Never
}

func TestALoopPublishesAndWarmsUpAgainAfterAnOutage(t *testing.T) {
	server, log, reg := natstest.Start(t), slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	nc := looptest.Connect(t, server)
	core := new(echo)
	// Each message is the result of publishing it.
	l := loop.New("echo", core, func(result error) error { return result }, nc, log, reg)
	looptest.Run(t, func(ctx context.Context) error { l.Run(ctx); return nil })
	await := func(state string) {
		t.Helper()
		polltest.Until(t, state, func() bool {
			err := l.Ready()
			return err != nil && err.Error() == state
		})
	}

	await("warming up")
	polltest.Until(t, "readiness", func() bool {
		l.Do(func(pace.Instant) { core.warm = true })
		return l.Ready() == nil
	})
	l.Do(func(pace.Instant) { core.queue = []error{nil, errors.New("refused"), nil} })
	looptest.AwaitMetric(t, reg, "grl_echo_published_total", 2)
	looptest.AwaitMetric(t, reg, "grl_echo_publish_errors_total", 1)

	server.Stop()
	await("not connected to NATS")
	server.Restart()
	await("warming up")
}
