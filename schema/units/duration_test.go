package units

import (
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "0d": 0, "90s": 90 * time.Second, "4.1s": 4100 * time.Millisecond, ".5s": 500 * time.Millisecond,
		"250ms": 250 * time.Millisecond, "1 500 MS": 1500 * time.Millisecond, "20us": 20 * time.Microsecond, "20µs": 20 * time.Microsecond,
		"1h30m": 90 * time.Minute, "1.5 hrs": 90 * time.Minute, "1 hour\u00a030 minutes": 90 * time.Minute,
		"+2s": 2 * time.Second, "-1m30s": -90 * time.Second, "- 2s": -2 * time.Second,
		" 35D ": 35 * day, "1d12h": 36 * time.Hour, "1.1d": 1584 * time.Minute, "99999d": 99999 * day, "1w": 7 * day, "4 Weeks": 28 * day,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for cause, texts := range map[string][]string{
		"not a length of time": {"", "-", "10", "1h30", "1 30m", "1,5h", "1.2.3h", "1 month", "1y", "1h-5m", "--1h", "h", "01:30"},
		"out of range":         {"999999d", "99999d999999h", "99999999999999999999s"},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, cause)
			}
		}
	}
}
