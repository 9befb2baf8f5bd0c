package units

import (
	"strings"
	"testing"
)

func TestParseRate(t *testing.T) {
	for text, want := range map[string]float64{
		"0": 0, "0/min": 0, "1.5": 1.5, "1e3": 1000, "1,000": 1000, "1_000": 1000, "1 000": 1000, "1\u202f000": 1000,
		"1,234,567.5": 1234567.5, "1000.000": 1000, "1000/s": 1000, "1000 / Sec": 1000, "50 rps": 50, "10r/s": 10,
		"60,000/min": 1000, "120 requests per minute": 2, "7200/h": 2, "86400 a day": 1,
	} {
		if got, err := ParseRate(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"1,5": "ambiguous", "1.500": "ambiguous", "1.000.000": "ambiguous", "0,500": "ambiguous", "1.234,5": "ambiguous",
		"-1": "negative", "-0": "negative", "5/ms": "unknown unit", "1e999": "out of range", "1e-999": "out of range",
		"NaN": "not a rate", "inf": "not a rate", "0x10": "not a rate", "10m": "not a rate", "50%": "not a rate", "": "not a rate",
	} {
		if got, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}
