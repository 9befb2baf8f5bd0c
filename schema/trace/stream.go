package trace

import (
	"iter"
	"os"
	"time"
)

// Stream is Load for a trace of any length: it checks the whole file, then
// yields its rows in order of time. A regular file that is already in order is
// read twice and never held.
func Stream(path string) (interval time.Duration, rows iter.Seq2[Row, error], err error) {
	if interval, ok := orderly(path); ok {
		return interval, fileRows(path), nil
	}
	t, err := Load(path)
	if err != nil {
		return 0, nil, err
	}
	return t.Interval, func(yield func(Row, error) bool) {
		for _, row := range t.Rows {
			if !yield(row, nil) {
				return
			}
		}
	}, nil
}

func fileRows(path string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer f.Close()
		Rows(path, f)(yield)
	}
}

// orderly returns the interval of a file that Load would take as it stands.
// Whatever is wrong with any other is left for Load to sort out or to say.
func orderly(path string) (interval time.Duration, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return 0, false
	}
	gaps := gapCounts{}
	var last time.Time
	for row, err := range fileRows(path) {
		if err != nil || !row.Time.After(last) {
			return 0, false
		}
		if !last.IsZero() {
			gaps[row.Time.Sub(last)]++
		}
		last = row.Time
	}
	interval = gaps.likelyInterval()
	for gap := range gaps {
		if gap%time.Second != 0 || gap%interval != 0 {
			return 0, false
		}
	}
	return interval, len(gaps) > 0
}
