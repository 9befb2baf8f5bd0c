package schema

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema/units"
)

// A Window is how long a quota lasts: a number of seconds, counted from the start
// of 1970, or a unit of the calendar. All are in UTC.
type Window int32

// The windows that have names. A week begins on Monday.
const (
	Second Window = 1
	Minute        = 60 * Second
	Hour          = 60 * Minute
	Day           = 24 * Hour

	Week  Window = -1
	Month Window = -2
	Year  Window = -3
)

const longestWindow = 366 * Day

var windowNames = map[Window]string{Second: "s", Minute: "min", Hour: "h", Day: "day", Week: "week", Month: "month", Year: "year"}

var calendarWords = map[string]Window{
	"w": Week, "wk": Week, "week": Week, "mo": Month, "month": Month, "1 month": Month, "y": Year, "yr": Year, "year": Year, "1 year": Year,
}

// Around returns the bounds of the window that holds t.
func (w Window) Around(t time.Time) (start, end time.Time) {
	if w > 0 {
		first := t.Unix() - t.Unix()%int64(w)
		return time.Unix(first, 0).UTC(), time.Unix(first+int64(w), 0).UTC()
	}
	year, month, day := t.UTC().Date()
	switch w {
	case Week:
		sinceMonday := (int(t.UTC().Weekday()) + 6) % 7
		start = time.Date(year, month, day-sinceMonday, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 0, 7)
	case Month:
		start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 1, 0)
	default:
		start = time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(1, 0, 0)
	}
}

// String returns the window as a rule file gives it, such as day or 15m.
func (w Window) String() string {
	if name, ok := windowNames[w]; ok {
		return name
	}
	for _, unit := range []Window{Day, Hour, Minute} {
		if w%unit == 0 {
			return strconv.Itoa(int(w/unit)) + windowNames[unit][:1]
		}
	}
	return strconv.Itoa(int(w)) + "s"
}

// MarshalText implements encoding.TextMarshaler.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads a unit such as min or month, or a length such as 15m.
func (w *Window) UnmarshalText(data []byte) error {
	text := strings.ToLower(strings.TrimSpace(string(data)))
	if unit, ok := calendarWords[text]; ok {
		*w = unit
		return nil
	}
	spelt := text
	if !strings.ContainsAny(text, "0123456789") {
		spelt = "1" + text
	}
	length, err := units.ParseDuration(spelt)
	switch {
	case err != nil:
		return fmt.Errorf("%.60q is not a window; use s, min, h, day, week, month, year, or a length such as 15m", text)
	case length < time.Second || length%time.Second != 0 || length > time.Duration(longestWindow)*time.Second:
		return errWindowRange(text)
	}
	*w = Window(length / time.Second)
	return nil
}

// Valid reports whether a quota may have the window.
func (w Window) Valid() bool { return w != 0 && w >= Year && w <= longestWindow }

func (w Window) check() error {
	if !w.Valid() {
		return errWindowRange(w.String())
	}
	return nil
}

func errWindowRange(text string) error {
	return fmt.Errorf("a window of %.60s cannot be counted; want whole seconds, from 1s to %s", text, longestWindow)
}
