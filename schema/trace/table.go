package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTitleLines may stand above the header.
const maxTitleLines = 100

var (
	errTooLarge = fmt.Errorf("the file is larger than %d MiB; split it, or use longer intervals", maxBytes>>20)
	errLongRow  = fmt.Errorf("a row is longer than %d KiB; is this CSV, and is every quote closed?", maxRowBytes>>10)
)

// A table finds the two columns that matter in a CSV file.
type table struct {
	name   string
	source *boundedReader
	csv    *csv.Reader
	header

	headerLine, line, rows int
}

type header struct {
	separator             rune
	time, requests, width int
}

type record struct {
	time, requests string
	line           int
}

func openTable(name string, r io.Reader) (*table, error) {
	t := &table{name: name, source: &boundedReader{r: &lineEnds{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}}}
	text := bufio.NewReader(t.source)
	for t.line <= maxTitleLines {
		line, err := text.ReadString('\n')
		if t.line++; err != nil && !errors.Is(err, io.EOF) {
			return nil, problem(name, 0, "%v", err)
		}
		for _, separator := range ",;\t|" {
			cells, _ := newCSV(strings.NewReader(line), separator).Read() // a title need not be CSV
			h := header{separator, column(cells, "time"), column(cells, "requests"), len(cells)}
			if h.time < 0 || h.requests < 0 {
				continue
			}
			if column(cells[h.time+1:], "time") >= 0 || column(cells[h.requests+1:], "requests") >= 0 {
				return nil, problem(name, t.line, "two columns are called time, or requests; rename the one to leave out")
			}
			t.header, t.headerLine, t.csv = h, t.line, newCSV(text, separator)
			return t, nil
		}
		if err != nil {
			break
		}
	}
	return nil, problem(name, 0, "found no header; a trace is CSV with the columns time and requests")
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.Comment, c.FieldsPerRecord, c.ReuseRecord = separator, '#', -1, true
	c.TrimLeadingSpace = separator != '\t' // which would swallow empty cells
	return c
}

func column(cells []string, name string) int {
	return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
}

// decimalComma reports whether the file may come from where 1,5 is a fraction.
func (t *table) decimalComma() bool { return t.separator == ';' }

// next returns the next row of data, or io.EOF.
func (t *table) next() (record, error) {
	for {
		t.source.row = 0
		cells, err := t.csv.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return record{}, problem(t.name, t.headerLine+parse.StartLine, "%v", parse.Err)
		} else if errors.Is(err, io.EOF) {
			return record{}, err
		} else if err != nil {
			return record{}, problem(t.name, t.line+1, "%v", err)
		}
		line, _ := t.csv.FieldPos(0)
		t.line = t.headerLine + line
		if t.rows++; t.rows > maxRows {
			return record{}, problem(t.name, t.line, "more than %d rows; split the file, or use longer intervals", maxRows)
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > t.width {
			return record{}, problem(t.name, t.line, "%.60q has %d cells, and the header %d; put quotes around a value that holds %q",
				strings.Join(cells, string(t.separator)), len(cells), t.width, t.separator)
		}
		rec := record{cell(cells, t.time), cell(cells, t.requests), t.line}
		// Blank rows, a sum at the foot, and the header again where files were joined.
		if blank := rec.time == "" && rec.requests == ""; !blank && !strings.EqualFold(rec.time, "total") && !strings.EqualFold(rec.time, "time") {
			return rec, nil
		}
	}
}

func cell(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}

// lineEnds turns CR and CRLF into LF. Excel's "CSV (Macintosh)" ends lines with
// CR alone, which encoding/csv does not know.
type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !l.afterCR {
			kept = append(kept, c)
		}
		l.afterCR = c == '\r'
	}
	return len(kept), err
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
