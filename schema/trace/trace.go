// Package trace reads recorded traffic: CSV with the columns time, the start of
// an interval, and requests, the count in it. An absent row is missing data,
// not zero.
//
// It accepts what spreadsheets make of such a file where the meaning is plain,
// and otherwise names the line, the value and the fix. It is not offered to
// other programs.
package trace

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

// The largest trace.
const (
	MaxRequests = 1_000_000_000_000 // in one row, so that no sum overflows
	maxRows     = 5_000_000
	maxBytes    = 512 << 20
	maxRowBytes = 64 << 10
)

// A Row is one interval.
type Row struct {
	Time     time.Time // in UTC
	Requests uint64
	Line     int
}

// A Trace has two or more rows in order of time, whole intervals apart.
type Trace struct {
	Rows []Row
	// Interval is a whole number of seconds.
	Interval time.Duration
}

// Start returns when the first interval begins.
func (t *Trace) Start() time.Time { return t.Rows[0].Time }

// End returns when the last interval ends.
func (t *Trace) End() time.Time { return t.Rows[len(t.Rows)-1].Time.Add(t.Interval) }

// Load is Read for a file.
func Load(path string) (*Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxBytes {
		return nil, problem(path, 0, "%v", errTooLarge)
	}
	return Read(path, f)
}

// Read reads a whole trace, sorts it and infers its interval. Errors call it name.
func Read(name string, r io.Reader) (*Trace, error) {
	var rows []Row
	for row, err := range Rows(name, r) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	if len(rows) < 2 {
		return nil, problem(name, 0, "it takes two rows with counts to show the interval, and there are %d", len(rows))
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(a.Time.Compare(b.Time), a.Line-b.Line) })

	gaps := gapCounts{}
	for i, row := range rows[1:] {
		gap := row.Time.Sub(rows[i].Time)
		if gaps[gap]++; gap == 0 {
			return nil, problem(name, row.Line, "%s is also on line %d; keep one row for each time, or restore the seconds or the zone if the times have lost them",
				row.Time.Format(time.RFC3339Nano), rows[i].Line)
		}
	}
	interval := gaps.likelyInterval()
	for i, row := range rows[1:] {
		switch gap := row.Time.Sub(rows[i].Time); {
		case gap%time.Second != 0:
			return nil, problem(name, row.Line, "%s is %s after line %d; sum the counts into intervals of whole seconds",
				row.Time.Format(time.RFC3339Nano), gap, rows[i].Line)
		case gap%interval != 0:
			return nil, problem(name, row.Line, "%s is %s after line %d, but the interval seems to be %s; give each row the start of its interval",
				row.Time.Format(time.RFC3339Nano), gap, rows[i].Line, interval)
		}
	}
	return &Trace{Rows: rows, Interval: interval}, nil
}

// gapCounts says how often each time between two rows occurs.
type gapCounts map[time.Duration]int

// likelyInterval is the shortest gap, unless three in four agree on another:
// one stray row must not turn most of a trace into missing data.
func (gaps gapCounts) likelyInterval() time.Duration {
	total, shortest := 0, time.Duration(math.MaxInt64)
	for gap, n := range gaps {
		total, shortest = total+n, min(shortest, gap)
	}
	for gap, n := range gaps {
		if 4*n >= 3*total {
			return gap
		}
	}
	return shortest
}

// problem words an error as GRL's other files do: file:line: cause.
func problem(name string, line int, format string, args ...any) error {
	return yamlfile.Problems{{File: name, Line: line, Cause: fmt.Sprintf(format, args...)}}
}
