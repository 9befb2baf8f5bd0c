package app

import (
	"testing"
	"time"
)

func TestParseMoment(t *testing.T) {
	now := time.Date(2030, time.January, 31, 18, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now":                       "2030-01-31 18:00:00",
		"90m":                       "2030-01-31 16:30:00",
		"-1.5h":                     "2030-01-31 16:30:00",
		"now-1h30m":                 "2030-01-31 16:30:00",
		"7D ago":                    "2030-01-24 18:00:00",
		"1d12h":                     "2030-01-30 06:00:00",
		"2030-01-02":                "2030-01-02 00:00:00",
		"2030-01-02 15:04":          "2030-01-02 15:04:00",
		"2030-01-02T15:04:05+02:00": "2030-01-02 13:04:05",
		"1893456000":                "2030-01-01 00:00:00",
		"":                          "",
		"7":                         "",
		"20300102":                  "",
		"1.2.3h":                    "",
		"01/02/2030":                "",
	} {
		got, err := parseMoment(text, now)
		if (err != nil) != (want == "") || err == nil && got.Format(time.DateTime) != want {
			t.Errorf("%q gave %v, %v; want %q", text, got, err, want)
		}
	}
}
