package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strings"

	"github.com/grl/grl/schema/units"
)

const (
	// maxTitleLines may stand above the header.
	maxTitleLines = 100
	sampleRows    = 100
)

// A header is the line that names a table's columns, with the first rows below it.
type header struct {
	kind      Kind
	line      int
	separator rune
	names     []string
	width     int // counts columns with no name too
	sample    [][]string
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.Comment, c.FieldsPerRecord = separator, '#', -1
	c.TrimLeadingSpace = separator != '\t' // which would swallow empty cells
	return c
}

// trimmed takes the space from around cells, and empty cells from the end.
func trimmed(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func cell(cells []string, i int) string {
	if i >= 0 && i < len(cells) {
		return cells[i]
	}
	return ""
}

func isTime(text string) bool {
	_, err := new(units.TimeColumn).Parse(text)
	return err == nil
}

// findHeader takes the first line with GRL's own names or, failing that, the first
// that stands above a row of a time and a number. Last comes one that only seems to
// name a time, for the error to say what is wrong with its rows.
func (f *File) findHeader(head []byte) (*header, error) {
	var likely, possible *header
	for line := 1; line <= maxTitleLines+1 && len(head) > 0; line++ {
		var text []byte
		text, head, _ = bytes.Cut(head, []byte("\n"))
		for _, separator := range ",;\t|" {
			names, _ := newCSV(bytes.NewReader(text), separator).Read() // a title need not be CSV
			h := &header{line: line, separator: separator, width: len(names), names: trimmed(names)}
			if len(h.names) < 2 || !h.has("time") && slices.ContainsFunc(h.names, isTime) {
				continue
			}
			h.takeSample(head)
			if h.has("time") && h.has("offered") && h.has("seconds") {
				h.kind = Export
			}
			if h.kind == Export || h.isPlain() {
				return h, nil
			}
			if likely == nil && h.standsAboveData() {
				likely = h
			} else if possible == nil && len(h.sample) > 0 && slices.ContainsFunc(h.names, timeName.MatchString) {
				possible = h
			}
		}
	}
	if likely = cmp.Or(likely, possible); likely == nil {
		return nil, f.problem(0, "found no header above times and numbers, and no line of an access log; a trace is CSV with columns such as time and requests, and a log of your own format needs --line-format")
	}
	return likely, nil
}

func (h *header) takeSample(below []byte) {
	for rows := newCSV(bytes.NewReader(below), h.separator); len(h.sample) < sampleRows; {
		cells, err := rows.Read()
		if err != nil {
			return // The scan says what is wrong.
		}
		if cells = trimmed(cells); len(cells) > 0 {
			h.sample = append(h.sample, cells)
		}
	}
}

func (h *header) standsAboveData() bool {
	if len(h.sample) == 0 || len(h.sample[0]) > len(h.names) || !slices.ContainsFunc(h.sample[0], isTime) {
		return false
	}
	return slices.ContainsFunc(h.sample, func(row []string) bool { return slices.ContainsFunc(row, isNumber) })
}

func (h *header) isPlain() bool { return h.has("time") && h.has("requests") }

func (h *header) has(name string) bool { return len(h.called(name)) > 0 }

// called returns the columns with one of the names, whatever their case.
func (h *header) called(names ...string) []int {
	return h.where(func(i int) bool {
		return slices.ContainsFunc(names, func(name string) bool { return sameName(h.names[i], name) })
	})
}

func sameName(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", " "), strings.ReplaceAll(strings.TrimSpace(b), "_", " "))
}

func (h *header) where(test func(column int) bool) (columns []int) {
	for i := range h.names {
		if test(i) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (h *header) namesOf(columns []int) (names []string) {
	for _, i := range columns {
		names = append(names, h.names[i])
	}
	return names
}

// tally counts a column's numbers and other texts in the sample.
func (h *header) tally(column int) (numbers, texts int) {
	for _, row := range h.sample {
		if text := cell(row, column); isNumber(text) {
			numbers++
		} else if !isAbsent(text) {
			texts++
		}
	}
	return numbers, texts
}
