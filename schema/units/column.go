package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

var (
	plainDates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2.1.06", "2-Jan-2006", "2-Jan-06",
		"2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "Mon, 2 Jan 2006",
	}
	dayFirstDates   = []string{"2/1/2006", "2-1-2006", "2/1/06"}
	monthFirstDates = []string{"1/2/2006", "1-2-2006", "1/2/06"}

	clockLayouts = func() (layouts []clockLayout) {
		for _, clock := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM"} {
			layouts = append(layouts, clockLayout{clock, WallClock})
			for _, zone := range []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC", " GMT"} {
				layouts = append(layouts, clockLayout{clock + zone, Instant})
			}
		}
		return layouts
	}()
)

type clockLayout struct {
	layout string
	form   Form
}

type dateOrder int

const (
	unsettled dateOrder = iota
	dayFirst
	monthFirst
)

// Readings are what a time may mean, in UTC. They differ for a date such as 01/02/2024.
type Readings struct {
	DayFirst, MonthFirst time.Time

	form Form
}

// HasZone reports whether the text said where its clock is.
func (r Readings) HasZone() bool { return r.form == Instant }

// A TimeColumn reads the times of one file, and learns from them whether the
// day or the month comes first. The zero value is ready.
type TimeColumn struct {
	order     dateOrder
	settledBy string

	// Most rows repeat the date, and the layout of the clock, of the row before.
	date  string
	day   Readings
	clock clockLayout
}

// Parse reads the next time. One without a zone is in UTC.
func (c *TimeColumn) Parse(text string) (Readings, error) {
	spaced := strings.Join(strings.Fields(text), " ")
	if t, ok := parseUnix(spaced); ok {
		return Readings{t, t, Instant}, nil
	}
	date, clock := splitTime(strings.ToUpper(spaced))
	dateOK, err := c.setDate(date)
	if err != nil {
		return Readings{}, err
	}
	sinceMidnight, form, clockOK := c.parseClock(clock)
	if !dateOK || !clockOK {
		return Readings{}, fmt.Errorf("%.60q is not a time; write it as 2030-01-31, as 2030-01-31T18:00:00Z or in Unix seconds", text)
	}
	return Readings{c.day.DayFirst.Add(sinceMidnight), c.day.MonthFirst.Add(sinceMidnight), form}, nil
}

// Choose returns the right reading, or false if no date so far shows which it is.
func (c *TimeColumn) Choose(r Readings) (t time.Time, settled bool) {
	if c.order == monthFirst {
		return r.MonthFirst, true
	}
	return r.DayFirst, c.order == dayFirst || r.DayFirst.Equal(r.MonthFirst)
}

// parseUnix refuses the numbers that dates without separators make, such as
// 20300131 and 203001311800.
func parseUnix(text string) (time.Time, bool) {
	const (
		leastDigits, endOfSeconds = 9, 1e10
		millisIn1980, endOfMillis = 315_532_800_000, 1e13
	)
	if whole, _, _ := strings.Cut(text, "."); len(whole) < leastDigits || strings.Trim(text, "0123456789.") != "" {
		return time.Time{}, false
	}
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil, n >= endOfSeconds && n < millisIn1980, n >= endOfMillis:
		return time.Time{}, false
	case n < endOfSeconds:
		n *= 1000
	}
	return time.UnixMilli(int64(math.Round(n))).UTC(), true
}

func splitTime(text string) (date, clock string) {
	hours, _, found := strings.Cut(text, ":")
	if !found {
		return text, ""
	}
	date = strings.TrimRight(hours, "0123456789")
	return strings.TrimRight(date, "T, "), text[len(date):]
}

func (c *TimeColumn) setDate(date string) (ok bool, err error) {
	if date == c.date {
		return date != "", nil
	}
	day, isPlain := parseAny(plainDates, date)
	byDay, isByDay := parseAny(dayFirstDates, date)
	byMonth, isByMonth := parseAny(monthFirstDates, date)
	order := unsettled
	switch {
	case isPlain:
		byDay, byMonth = day, day
	case isByDay && isByMonth:
	case isByDay:
		byMonth, order = byDay, dayFirst
	case isByMonth:
		byDay, order = byMonth, monthFirst
	default:
		return false, nil
	}
	c.date, c.day = date, Readings{DayFirst: byDay, MonthFirst: byMonth}
	if c.order == unsettled {
		c.order, c.settledBy = order, date
	} else if order != unsettled && order != c.order {
		return false, fmt.Errorf("%q and %q put the day and the month in different orders; write dates with the year first", date, c.settledBy)
	}
	return true, nil
}

func (c *TimeColumn) parseClock(clock string) (sinceMidnight time.Duration, form Form, ok bool) {
	if clock == "" {
		return 0, Date, true
	}
	t, err := time.Parse(c.clock.layout, clock)
	for i := 0; err != nil && i < len(clockLayouts); i++ {
		c.clock = clockLayouts[i]
		t, err = time.Parse(c.clock.layout, clock)
	}
	return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), c.clock.form, err == nil
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
