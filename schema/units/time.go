package units

import (
	"fmt"
	"regexp"
	"time"
)

// A Form is how much of a time was written.
type Form int

const (
	// Date is a day alone.
	Date Form = iota
	// WallClock is a day and a time of day, in no zone.
	WallClock
	// Instant has a zone, or is a Unix time.
	Instant
)

// ParseTime reads a date, a time, or Unix seconds or milliseconds, and returns
// it in UTC. As in YAML, a time without a zone is in UTC and a date alone is
// the start of that day.
func ParseTime(text string) (time.Time, error) {
	t, _, err := ParseTimeForm(text)
	return t, err
}

var fullYear = regexp.MustCompile(`\d{4}`)

// ParseTimeForm is ParseTime for a caller that has a zone of its own to apply.
func ParseTimeForm(text string) (time.Time, Form, error) {
	var column TimeColumn
	r, err := column.Parse(text)
	if err != nil {
		return time.Time{}, 0, err
	}
	t, settled := column.Choose(r)
	switch {
	case column.date != "" && !fullYear.MatchString(column.date):
		// With no other date beside it, 30/01/31 may as well start with the year.
		return time.Time{}, 0, fmt.Errorf("%.60q does not show which part is the year; write it as 2030-01-31", text)
	case !settled:
		return time.Time{}, 0, fmt.Errorf("%.60q may be %s or %s; write it with the year first",
			text, r.DayFirst.Format(time.DateOnly), r.MonthFirst.Format(time.DateOnly))
	case !t.After(time.Time{}) || t.Year() > 9999:
		// Zero passes for a time that was left out, and JSON holds no later year.
		return time.Time{}, 0, fmt.Errorf("the year %d is out of range", t.Year())
	}
	return t, r.form, nil
}

// The length ends in its unit, since a bare 0 more likely means 1970 than now.
var timeAgo = regexp.MustCompile(`^(?:now ?- ?|-)?([\d.].*?\pL)(?: ago)?$`)

// ParseMoment is ParseTime that also reads now, and a time ago such as 90m,
// now-2h or 7 days ago. It is for what is read once: a file that said so would
// mean another time at each reading.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	if plain(text) == "now" {
		return now.UTC(), nil
	}
	if m := timeAgo.FindStringSubmatch(plain(text)); m != nil {
		if ago, err := ParseDuration(m[1]); err == nil {
			return now.UTC().Add(-ago), nil
		}
	}
	t, err := ParseTime(text)
	if err != nil {
		return t, fmt.Errorf("%w, or as a time ago such as 2h or 7d", err)
	}
	return t, nil
}
