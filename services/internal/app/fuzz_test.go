package app

import (
	"strings"
	"testing"
	"time"
)

func FuzzPeriod(f *testing.F) {
	for _, seed := range []string{"90s", "1d12h", " 35D ", "1.5m", "99999d", "0s", "500ms"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p, again Period
		if p.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(p.String())); err != nil || again != p || p.Duration <= 0 || p.Duration%time.Second != 0 {
			t.Errorf("%q is %v, and then %v, %v", text, p, again, err)
		}
		if want, err := time.ParseDuration(text); err == nil && want != p.Duration {
			t.Errorf("%q is %v, and to Go %v", text, p, want)
		}
	})
}

func FuzzMoment(f *testing.F) {
	for _, seed := range []string{"now", "now - 2h", "7d ago", "1893456000", "2030-01-31 18:00", "9999d2562047h", "0001-01-01"} {
		f.Add(seed)
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseMoment(text, now)
		if err != nil {
			return
		}
		// Zero stands for a flag that was not given.
		if got.IsZero() || strings.HasSuffix(text, "ago") && got.After(now) {
			t.Fatalf("%q is %v", text, got)
		}
		if again, err := parseMoment(got.Format(time.RFC3339Nano), now); err != nil || !again.Equal(got) {
			t.Errorf("%q is %v, and then %v, %v", text, got, again, err)
		}
	})
}
