package proxy

import (
	"log"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const quietInterval = 10 * time.Second

// A quietLog is for faults that can come with every request. It writes a line
// an interval at most, which counts the faults since the line before.
type quietLog struct {
	log     *slog.Logger
	message string
	gate    rate.Sometimes
	count   atomic.Int64
}

func newQuietLog(logger *slog.Logger, message string) *quietLog {
	return &quietLog{log: logger, message: message, gate: rate.Sometimes{Interval: quietInterval}}
}

func (q *quietLog) warn(cause string) {
	q.count.Add(1)
	q.gate.Do(func() { q.log.Warn(q.message, "error", cause, "count", q.count.Swap(0)) })
}

func (q *quietLog) Write(line []byte) (int, error) {
	q.warn(strings.TrimSpace(string(line)))
	return len(line), nil
}

// newServerLog takes http.Server's complaints, such as failed TLS handshakes.
func newServerLog(logger *slog.Logger) *log.Logger {
	return log.New(newQuietLog(logger, "client connection failed"), "", 0)
}
