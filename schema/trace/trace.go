package trace

import (
	"io"
	"os"
	"time"
)

// A Row is one interval.
type Row struct {
	Time     time.Time // in UTC
	Requests uint64
	Line     int
}

// A Trace is the sum of a file's traffic, held whole. Its rows are in order of
// time, and whole intervals apart. An absent row is missing data, not zero.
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
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read adds up a file's series. Errors call it name.
func Read(name string, r io.Reader) (*Trace, error) {
	f, err := Parse(name, r, Options{})
	if err != nil {
		return nil, err
	}
	defer f.Close()
	t := new(Trace)
	for r, err := range f.Records() {
		if err != nil {
			return nil, err
		}
		if len(t.Rows) == 0 {
			t.Rows, t.Interval = []Row{{Time: r.Time, Line: r.Line}}, r.Interval
		}
		if r.Interval != t.Interval || r.Time.Sub(t.Start())%t.Interval != 0 {
			return nil, f.problem(r.Line, "its interval does not line up with that of line %d, so they cannot be added up; grl replay takes such a file", t.Rows[0].Line)
		}
		for !t.End().After(r.Time) {
			next := Row{Time: r.Time, Line: r.Line}
			if f.Kind.OmitsSilence() {
				next.Time = t.End()
			}
			if t.Rows = append(t.Rows, next); len(t.Rows) > maxRows {
				return nil, f.problem(r.Line, "more than %d intervals; split the file", maxRows)
			}
		}
		row := &t.Rows[len(t.Rows)-1]
		if row.Requests += r.Requests; row.Requests > MaxRequests {
			return nil, f.problem(r.Line, "the series add up to more than the %d requests that a row may hold", uint64(MaxRequests))
		}
	}
	if len(t.Rows) == 0 {
		return nil, f.problem(0, "it has no traffic")
	}
	return t, nil
}
