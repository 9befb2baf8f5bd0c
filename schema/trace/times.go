package trace

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Times outside these years are mistakes, such as a date written without separators.
const firstYear, lastYear = 1980, 2199

type dateOrder int

const (
	unsettled dateOrder = iota
	dayFirst
	monthFirst
)

// readings are what a time may mean. They differ for a date such as 01/02/2024.
type readings struct{ dayFirst, monthFirst time.Time }

func (r readings) ambiguous() bool { return !r.dayFirst.Equal(r.monthFirst) }

func (r readings) in(order dateOrder) time.Time {
	if order == monthFirst {
		return r.monthFirst
	}
	return r.dayFirst
}

var (
	plainDates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2.1.06", "2-Jan-2006", "2-Jan-06",
		"2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "Mon, 2 Jan 2006",
	}
	dayFirstDates   = []string{"2/1/2006", "2-1-2006", "2/1/06"}
	monthFirstDates = []string{"1/2/2006", "1-2-2006", "1/2/06"}

	clocks = func() (layouts []string) {
		for _, clock := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM"} {
			for _, zone := range []string{"Z07:00", "", " Z07:00", "Z0700", " Z0700", "Z07", " UTC", " GMT"} {
				layouts = append(layouts, clock+zone)
			}
		}
		return layouts
	}()
)

// A timeParser reads the times of one file, and learns its order of day and month.
type timeParser struct {
	order     dateOrder
	settledBy string

	// Most rows repeat the date, and the layout of the clock, of the row before.
	date        string
	day         readings
	clockLayout string
}

// parse takes a time without a zone to be in UTC.
func (p *timeParser) parse(text string) (readings, error) {
	r, ok := parseUnix(text)
	if !ok {
		date, clock := splitTime(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
		dateOK, err := p.setDate(date)
		if err != nil {
			return r, err
		}
		sinceMidnight, clockOK := p.parseClock(clock)
		r, ok = readings{p.day.dayFirst.Add(sinceMidnight), p.day.monthFirst.Add(sinceMidnight)}, dateOK && clockOK
	}
	if year := r.dayFirst.Year(); !ok || year < firstYear || year > lastYear {
		return r, fmt.Errorf("%.60q is not a time from %d to %d; write it as 2030-01-31T18:00:00Z, or in Unix seconds or milliseconds", text, firstYear, lastYear)
	}
	return r, nil
}

func parseUnix(text string) (readings, bool) {
	const leastMillis = 1e11 // 1973 in milliseconds, and the year 5138 in seconds
	if strings.Trim(text, "0123456789.") != "" {
		return readings{}, false
	}
	n, err := strconv.ParseFloat(text, 64)
	if n < leastMillis {
		n *= 1000
	}
	t := time.UnixMilli(int64(math.Round(min(n, 1e15)))).UTC()
	return readings{t, t}, err == nil
}

func splitTime(text string) (date, clock string) {
	hours, _, found := strings.Cut(text, ":")
	if !found {
		return text, "0:00"
	}
	date = strings.TrimRight(hours, "0123456789")
	return strings.TrimRight(date, "T, "), text[len(date):]
}

func (p *timeParser) setDate(date string) (ok bool, err error) {
	if date == p.date {
		return date != "", nil
	}
	plain, isPlain := parseAny(plainDates, date)
	byDay, isByDay := parseAny(dayFirstDates, date)
	byMonth, isByMonth := parseAny(monthFirstDates, date)
	order := unsettled
	switch {
	case isPlain:
		p.day = readings{plain, plain}
	case isByDay && isByMonth:
		p.day = readings{byDay, byMonth}
	case isByDay:
		p.day, order = readings{byDay, byDay}, dayFirst
	case isByMonth:
		p.day, order = readings{byMonth, byMonth}, monthFirst
	default:
		return false, nil
	}
	p.date = date
	if p.order == unsettled {
		p.order, p.settledBy = order, date
	} else if order != unsettled && order != p.order {
		return false, fmt.Errorf("%q and %q put the day and the month in different orders; write dates with the year first", date, p.settledBy)
	}
	return true, nil
}

func (p *timeParser) parseClock(clock string) (sinceMidnight time.Duration, ok bool) {
	t, err := time.Parse(p.clockLayout, clock)
	for i := 0; err != nil && i < len(clocks); i++ {
		p.clockLayout = clocks[i]
		t, err = time.Parse(p.clockLayout, clock)
	}
	return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), err == nil
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
