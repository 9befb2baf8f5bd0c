package units

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"1000", "1,000/s", "60 000 per minute", "1_0 rps", "1.500", "1e400", "1e-400", "0", "-0", "5 requests an hour"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := ParseRate(text)
		if err != nil {
			return
		}
		if math.IsNaN(rate) || math.IsInf(rate, 0) || math.Signbit(rate) {
			t.Fatalf("%q is %v", text, rate)
		}
		// Zero blocks, so no other number may be read as it.
		if rate == 0 && strings.ContainsAny(text, "123456789") {
			t.Fatalf("%q is 0", text)
		}
		if again, err := ParseRate(strconv.FormatFloat(rate, 'e', -1, 64) + "/s"); rate > 0 && (err != nil || again != rate) {
			t.Errorf("%q is %v, and then %v, %v", text, rate, again, err)
		}
	})
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"0", "90s", "1d12h", "4 weeks", "1.5 hrs", "1h30m", "1ms", "999999999w", "", " ", "4.1s", "-.5µs", "+0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		// Whatever Go reads, we read alike. Its least value alone has no opposite.
		if want, goErr := time.ParseDuration(text); goErr == nil && want != math.MinInt64 && (err != nil || d != want) {
			t.Fatalf("%q is %v, %v, and to Go %v", text, d, err, want)
		}
		if err != nil {
			return
		}
		if d < 0 && !strings.Contains(text, "-") || !strings.ContainsAny(text, "0123456789") {
			t.Fatalf("%q is %v", text, d)
		}
		if again, err := ParseDuration(d.String()); err != nil || again != d {
			t.Errorf("%q is %v, and then %v, %v", text, d, again, err)
		}
	})
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"2030-01-31", "2030-01-31T18:00:00.5+02:00", "31 Jan 2030 18:00 UTC", "January 2, 2030", "01/02/2030", "9999-12-31 23:59 -2400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTime(text)
		if err != nil {
			return
		}
		if again, err := ParseTime(got.Format(time.RFC3339Nano)); err != nil || !again.Equal(got) || got.Location() != time.UTC {
			t.Errorf("%q is %v, and then %v, %v", text, got, again, err)
		}
	})
}

func FuzzParseMoment(f *testing.F) {
	for _, seed := range []string{"now", "now - 2h", "7d ago", "1893456000", "2030-01-31 18:00", "9999d2562047h", "0001-01-01"} {
		f.Add(seed)
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseMoment(text, now)
		if err != nil {
			return
		}
		// Zero stands for a flag that was not given.
		if got.IsZero() || strings.HasSuffix(text, "ago") && got.After(now) {
			t.Fatalf("%q is %v", text, got)
		}
		if again, err := ParseMoment(got.Format(time.RFC3339Nano), now); err != nil || !again.Equal(got) {
			t.Errorf("%q is %v, and then %v, %v", text, got, again, err)
		}
	})
}
