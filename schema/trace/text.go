package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A file's kind and columns are told from this much of it.
const headBytes = 256 << 10

// openText returns r as UTF-8 with LF, and its head, which is good until the first read.
func openText(r io.Reader) (text *bufio.Reader, head []byte, err error) {
	raw := bufio.NewReader(r)
	r = raw
	if magic, err := raw.Peek(2); bytes.Equal(magic, []byte("\x1f\x8b")) {
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, nil, err
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	text = bufio.NewReaderSize(&lineEnds{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}, headBytes)
	if head, err = text.Peek(headBytes); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	return text, head, nil
}

// eachLine calls do for each line that is not blank.
func (f *File) eachLine(text io.Reader, longest int, do func(number int, line []byte) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, longest)
	number := 1
	for ; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := do(number, line); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return f.problem(number, "a line is longer than %d MiB", longest>>20)
	} else if err != nil {
		return f.problem(number, "%v", err)
	}
	return nil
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
