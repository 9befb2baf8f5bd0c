package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
)

// The largest table.
const (
	maxRows     = 5_000_000
	maxBytes    = 512 << 20
	maxRowBytes = 64 << 10
)

var (
	errTooLarge = fmt.Errorf("the file is larger than %d MiB; split it, or use longer intervals", maxBytes>>20)
	errLongRow  = fmt.Errorf("a row is longer than %d KiB; is this CSV, and is every quote closed?", maxRowBytes>>10)
)

// A table is a CSV file being read.
type table struct {
	file *File
	*header
	columns
	source *boundedReader
	csv    *csv.Reader

	at, rows int // the line and the number of the latest row
	times    units.TimeColumn
	// location is the latest row's time zone, and locationText its cell for that.
	location     *time.Location
	locationText string
	// waiting are the records that wait for a later date to show whether the day
	// or the month comes first.
	waiting []undecided
}

type undecided struct {
	Record
	when units.Readings
	text string
}

func (f *File) scanTable(text *bufio.Reader, h *header) (err error) {
	t := &table{file: f, header: h, source: &boundedReader{r: text}, at: h.line}
	if t.columns, err = f.findColumns(h); err != nil {
		return f.problem(h.line, "%v", err)
	}
	f.plain = h.kind == Table && h.isPlain() && f.opts.Columns == (schema.Bucket{})
	for range h.line {
		_, _ = text.ReadSlice('\n') // These lines were in the head.
	}
	t.csv = newCSV(t.source, h.separator)
	for {
		cells, err := t.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := t.take(cells); err != nil {
			return f.problem(t.at, "%v", err)
		}
		if err := t.release(); err != nil {
			return err
		}
	}
	if len(t.waiting) > 0 {
		u := t.waiting[0]
		return f.problem(u.Line, "%.60q may be %s or %s, and no other date in the file settles it; write dates with the year first",
			u.text, u.when.DayFirst.Format(time.DateOnly), u.when.MonthFirst.Format(time.DateOnly))
	}
	if d := &f.decimals; !d.settle(h.separator) {
		return f.problem(d.line, "%q may be thousands or a fraction, and no other rate in the file settles it; write it with more or fewer decimals, or without a separator", d.doubted)
	}
	return nil
}

// next returns the next row of data, or io.EOF.
func (t *table) next() ([]string, error) {
	for {
		t.source.row = 0
		cells, err := t.csv.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, t.file.problem(t.line+parse.StartLine, "%v", parse.Err)
		} else if errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			return nil, t.file.problem(t.at+1, "%v", err)
		}
		line, _ := t.csv.FieldPos(0)
		t.at = t.line + line
		if t.rows++; t.rows > maxRows {
			return nil, t.file.problem(t.at, "more than %d rows; split the file, or use longer intervals", maxRows)
		}
		if cells = trimmed(cells); len(cells) > t.width {
			return nil, t.file.problem(t.at, "%.60q has %d cells, and the header %d; put quotes around a value that holds %q",
				strings.Join(cells, string(t.separator)), len(cells), t.width, t.separator)
		}
		// Blank rows, a sum at the foot, and the header again where files were joined.
		when := cell(cells, t.time)
		blank := when == "" && !slices.ContainsFunc(t.values, func(i int) bool { return cell(cells, i) != "" })
		sum := strings.EqualFold(when, "total") || when == "" && strings.EqualFold(cell(cells, 0), "total")
		if !blank && !sum && (when == "" || !strings.EqualFold(when, t.names[t.time])) {
			return cells, nil
		}
	}
}

// take puts a row's records in waiting.
func (t *table) take(cells []string) error {
	u := undecided{Record: Record{Bucket: t.bucket(cells), Line: t.at}, text: cell(cells, t.time)}
	var err error
	if t.clock >= 0 {
		if cell(cells, t.clock) == "" {
			return fmt.Errorf("%.60q has no time of day in the column %.60q", u.text, t.names[t.clock])
		}
		u.text += " " + cell(cells, t.clock)
	}
	if u.when, err = t.times.Parse(u.text); err != nil {
		return err
	}
	if err := t.placeTime(&u.when, cells); err != nil {
		return err
	}
	if zone := cell(cells, t.zone); !isAbsent(zone) {
		if u.Zone, err = schema.ParseZone(zone); err != nil {
			return err
		}
	}
	for _, column := range t.values {
		var present bool
		if t.file.per > 0 {
			u.rate, present, err = t.file.decimals.parseRate(cell(cells, column), t.at)
		} else {
			u.Requests, present, err = t.count(cell(cells, column))
		}
		if err != nil && len(t.values) > 1 {
			return fmt.Errorf("column %.60q: %w; to leave a column out, name the others with --value-column", t.names[column], err)
		} else if err != nil {
			return err
		} else if !present {
			continue
		}
		if len(t.values) > 1 {
			u.Caller = t.names[column]
		}
		if t.kind != Export {
			u.Bucket = cleaned(u.Bucket)
		} else if err := t.completeExport(&u.Record, cells); err != nil {
			return err
		}
		t.waiting = append(t.waiting, u)
	}
	return nil
}

// In a file with semicolons, 1,5 may be a fraction.
func (t *table) count(text string) (uint64, bool, error) { return parseCount(text, t.separator == ';') }

// release adds the records whose dates are settled.
func (t *table) release() error {
	for i, u := range t.waiting {
		var settled bool
		if u.Time, settled = t.times.Choose(u.when); !settled {
			t.waiting = t.waiting[i:]
			return nil
		}
		if err := t.file.add(u.Record); err != nil {
			return err
		}
	}
	t.waiting = t.waiting[:0]
	return nil
}

// A boundedReader fails once a file or a row is too long. encoding/csv alone
// would buffer a row of any length.
type boundedReader struct {
	r          io.Reader
	total, row int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	switch {
	case b.total > maxBytes:
		return 0, errTooLarge
	case b.row > maxRowBytes:
		return 0, errLongRow
	}
	n, err := b.r.Read(p)
	b.total, b.row = b.total+n, b.row+n
	return n, err
}
