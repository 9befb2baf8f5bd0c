package app

import (
	"testing"
	"time"
)

func TestPeriod(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1.5h": 90 * time.Minute, " 35D ": 840 * time.Hour, "1d12h": 36 * time.Hour,
		"1w": 168 * time.Hour, "99999d": 99999 * 24 * time.Hour,
		// Refused:
		"": 0, "35": 0, "0d": 0, "-1h": 0, "500ms": 0, "999999d": 0, "99999d9999999h": 0,
	} {
		var p Period
		if err := p.UnmarshalText([]byte(text)); p.Duration != want || (err == nil) != (want != 0) {
			t.Errorf("%q: got %v, %v; want %v", text, p, err, want)
		}
	}
}
