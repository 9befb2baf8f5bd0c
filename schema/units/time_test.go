package units

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	want := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	for form, texts := range map[Form][]string{
		Date:      {"2030-01-31", "2030/1/31", "31 Jan 2030", "January 31, 2030", "31.01.2030", "31-jan-2030", "31/01/2030", "1/31/2030"},
		WallClock: {"2030-01-31 00:00", "2030-01-31T00:00:00", "Jan 31, 2030, 12:00\u202fam"},
		Instant: {
			"2030-01-31T00:00:00Z", "2030-01-31t00:00:00.000z", "2030-01-31T01:00:00+01:00", "2030-01-30 19:00:00 -0500",
			"2030-01-31 00:00:00 UTC", "2030-01-31 1:00 AM +01:00", "Thu, 31 Jan 2030 00:00:00 GMT", "1896048000", "1896048000000",
		},
	} {
		for _, text := range texts {
			if got, gotForm, err := ParseTimeForm(text); err != nil || got != want || gotForm != form {
				t.Errorf("%q: got %v in form %d, %v; want form %d", text, got, gotForm, err, form)
			}
		}
	}
	for cause, texts := range map[string][]string{
		"may be 2030-02-01 or 2030-01-02": {"01/02/2030", "1-2-2030 10:00"},
		"which part is the year":          {"30/01/31", "30.01.31", "30-Jan-31 10:00 +0100"},
		"out of range":                    {"0001-01-01", "9999-12-31 23:59 -0100"},
		"is not a time": {
			"", "2030-02-30", "2030-01-31 00:00 CST", "10:00", "10m", "now", "2030", "20300131", "203001311800", "20300131180000",
		},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, cause)
			}
		}
	}
}

func TestParseMoment(t *testing.T) {
	now := time.Date(2030, time.January, 31, 18, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now":                       "2030-01-31 18:00:00",
		"90m":                       "2030-01-31 16:30:00",
		"-1.5h":                     "2030-01-31 16:30:00",
		"now-1h30m":                 "2030-01-31 16:30:00",
		"7D ago":                    "2030-01-24 18:00:00",
		"1w":                        "2030-01-24 18:00:00",
		"2 weeks ago":               "2030-01-17 18:00:00",
		"1d12h":                     "2030-01-30 06:00:00",
		"2030-01-02":                "2030-01-02 00:00:00",
		"2030-01-02 15:04":          "2030-01-02 15:04:00",
		"2030-01-02T15:04:05Z":      "2030-01-02 15:04:05",
		"2030-01-02T15:04:05+02:00": "2030-01-02 13:04:05",
		"1893456000":                "2030-01-01 00:00:00",
		"":                          "",
		"0":                         "",
		"7":                         "",
		"+2h":                       "",
		"now--2h":                   "",
		"20300102":                  "",
		"1.2.3h":                    "",
		"01/02/2030":                "",
	} {
		got, err := ParseMoment(text, now)
		if (err != nil) != (want == "") || err == nil && got.Format(time.DateTime) != want {
			t.Errorf("%q gave %v, %v; want %q", text, got, err, want)
		}
	}
}
