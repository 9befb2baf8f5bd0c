package embedded

import (
	"fmt"
	"log/slog"
	"sync"
)

// logger passes the server's log to slog, and holds back a fatal message at
// the start so that Start can return it.
type logger struct {
	log *slog.Logger

	mu      sync.Mutex
	running bool
	fatal   error
}

func newLogger(log *slog.Logger) *logger {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &logger{log: log.With("role", "nats")}
}

// started ends the start, and returns what made it fail.
func (l *logger) started() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
	return l.fatal
}

func (l *logger) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running {
		l.Errorf(format, v...)
	} else if l.fatal == nil {
		l.fatal = fmt.Errorf(format, v...)
	}
}

func (l *logger) Errorf(format string, v ...any) { l.log.Error(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)  { l.log.Warn(fmt.Sprintf(format, v...)) }

// Noticef logs at debug level, since notices are mostly the server's banner.
func (l *logger) Noticef(format string, v ...any) { l.Debugf(format, v...) }
func (l *logger) Debugf(format string, v ...any)  { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Tracef(string, ...any)           {}
