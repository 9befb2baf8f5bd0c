package trace

import (
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/grl/grl/schema/units"
)

// Times outside these years are mistakes, such as a slip in a year's digits.
const firstYear, lastYear = 1980, 2199

// Rows yields the rows of a trace in the order of the file, and stops at the
// first error. Unlike Read it does not look for repeated or uneven times. It
// keeps no rows, except those that wait for a later date to show whether the
// day or the month comes first.
func Rows(name string, r io.Reader) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := scan(name, r, func(row Row) bool { return yield(row, nil) }); err != nil {
			yield(Row{}, err)
		}
	}
}

func scan(name string, r io.Reader, yield func(Row) bool) error {
	table, err := openTable(name, r)
	if err != nil {
		return err
	}
	var (
		times   units.TimeColumn
		waiting []undecided
		doubt   string // the first waiting row's time
	)
	for {
		rec, err := table.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		when, err := times.Parse(rec.time)
		if err != nil {
			return problem(name, rec.line, "%v", err)
		}
		if year := when.DayFirst.Year(); year < firstYear || year > lastYear {
			return problem(name, rec.line, "%.60q is not a time from %d to %d", rec.time, firstYear, lastYear)
		}
		count, present, err := parseCount(rec.requests, table.decimalComma())
		if err != nil {
			return problem(name, rec.line, "%v", err)
		}
		if present {
			if len(waiting) == 0 {
				doubt = rec.time
			}
			waiting = append(waiting, undecided{when, count, rec.line})
		}
		sent := 0
		for _, u := range waiting {
			t, settled := times.Choose(u.Readings)
			if !settled {
				break
			}
			if !yield(Row{t, u.requests, u.line}) {
				return nil
			}
			sent++
		}
		waiting = slices.Delete(waiting, 0, sent)
	}
	if len(waiting) > 0 {
		u := waiting[0]
		return problem(name, u.line, "%.60q may be %s or %s, and no other date in the file settles it; write dates with the year first",
			doubt, u.DayFirst.Format(time.DateOnly), u.MonthFirst.Format(time.DateOnly))
	}
	return nil
}

type undecided struct {
	units.Readings
	requests uint64
	line     int
}
