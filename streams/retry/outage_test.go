package retry

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var errDown, errFull = errors.New("down"), errors.New("full")

func logTo(lines *strings.Builder) *slog.Logger {
	return slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func TestAnOutageIsLoggedOnce(t *testing.T) {
	const down, full, over = "level=WARN msg=lost error=down\n", "level=WARN msg=lost error=full\n", "level=INFO msg=back\n"
	for eachCause, want := range map[bool]string{false: down + over + down, true: down + full + over + down} {
		var lines strings.Builder
		o := Outage{Log: logTo(&lines), Began: "lost", Ended: "back", EachCause: eachCause}
		for _, err := range []error{nil, errDown, errDown, errFull, errFull, nil, nil, errDown} {
			o.Note(err)
			if !errors.Is(o.Err(), err) {
				t.Errorf("after %v, Err is %v", err, o.Err())
			}
		}
		if lines.String() != want {
			t.Errorf("EachCause %v logged\n%swant\n%s", eachCause, &lines, want)
		}
	}
}

func TestUntilBacksOffAndLogsOnlyALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines strings.Builder
		o := NewOutage(logTo(&lines), "write")
		failFor := func(ctx context.Context, length time.Duration) (triedAtMillis []int64, err error) {
			start := time.Now()
			err = o.Until(ctx, func() error {
				triedAtMillis = append(triedAtMillis, time.Since(start).Milliseconds())
				if time.Since(start) < length {
					return errDown
				}
				return nil
			})
			return triedAtMillis, err
		}
		if _, err := failFor(t.Context(), time.Second); err != nil || lines.Len() > 0 {
			t.Errorf("a short outage gave %v, and logged %s", err, &lines)
		}
		tried, err := failFor(t.Context(), 3*time.Second)
		if want := []int64{0, 100, 300, 700, 1500, 2500, 3500}; err != nil || !slices.Equal(tried, want) {
			t.Errorf("tried at %v, and got %v; want %v", tried, err, want)
		}
		if want := "level=WARN msg=\"cannot write; retrying\" error=down\nlevel=INFO msg=\"can write again\"\n"; lines.String() != want {
			t.Errorf("logged\n%swant\n%s", &lines, want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := failFor(ctx, time.Hour); !errors.Is(err, errDown) {
			t.Errorf("when the context ended, got %v", err)
		}
	})
}
