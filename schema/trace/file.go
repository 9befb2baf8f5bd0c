// Package trace reads recorded traffic: tables of counts or rates, access logs,
// Prometheus answers, history's export and replay's slices.
//
// Each kind has a scanner that turns the file into records. They go through a
// spool, which puts them in order of time without holding them. It accepts what
// spreadsheets make of a file where the meaning is plain, and otherwise names the
// line, the value and the fix. It is not offered to other programs.
package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
)

// MaxRequests may be in one row, so that no sum overflows.
const MaxRequests = 1_000_000_000_000

const (
	// Times outside these years are mistakes, such as a slip in a year's digits.
	firstYear, lastYear = 1980, 2199
	// Each second of a silence is played, so one wrong date must not make decades of it.
	longestSilence = 366 * 24 * time.Hour
	maxListed      = 100
)

// A Kind is a sort of file.
type Kind int

const (
	Table Kind = iota
	Log
	Export
	Slice
	Prometheus
)

func (k Kind) String() string {
	return [...]string{"a trace", "an access log", "an export of history", "a slice", "a Prometheus answer"}[k]
}

// OmitsSilence reports whether time with no record had no traffic. Otherwise it is missing data.
func (k Kind) OmitsSilence() bool { return k == Log || k == Export }

// Options say what a file cannot. Errors call them by their flags.
type Options struct {
	// Names are given to traffic that the file does not tell apart. Where it has
	// several services, callers or procedures, they choose one.
	Names schema.Bucket
	// Columns are the columns, labels or log fields that hold the names.
	Columns schema.Bucket

	TimeColumn string
	// ValueColumns hold the requests. If there are several, each is a caller.
	ValueColumns []string
	// Rates means that a table's values are requests a second.
	Rates bool

	// LineFormat is in the notation of nginx's log_format.
	LineFormat string
	// Procedure names a log's request.
	Procedure func(method, target string) string

	// Counts means that a Prometheus value is the requests in a step, not a second.
	Counts bool
	// Step is the Prometheus query's, or 0 to infer it.
	Step time.Duration
}

// A Record is one bucket's traffic in one interval. A name or zone that neither
// the file nor the options give is empty.
type Record struct {
	Time     time.Time // in UTC
	Interval time.Duration
	schema.Bucket
	Zone schema.Zone
	// Requests includes the other two.
	Requests, Dropped, ShadowDropped uint64
	// Request is set for a line of a log.
	Request *Request
	// LeadIn marks the part of a slice that comes before its range.
	LeadIn bool
	Line   int

	rule string // tells an export's lines apart
	rate rate   // stands for Requests until the interval is known
}

// End returns when the interval ends.
func (r *Record) End() time.Time { return r.Time.Add(r.Interval) }

// A Request is what a log tells of one. Header has a key for each header that is logged.
type Request struct {
	Method, Target, Host, Address string
	Header                        http.Header
}

// A Skip is a line of a log, or a record of the archive, that could not be used.
type Skip struct {
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Line      int    `json:"line,omitempty"`
	Cause     string `json:"cause"`
}

// A File has been read and checked whole. It must be closed.
type File struct {
	Kind Kind
	// Interval is that of every record, or 0 if they differ.
	Interval time.Duration
	// Skipped counts what could not be used, and Skips lists the first hundred.
	Skipped int
	Skips   []Skip
	// Notes tell what was assumed, and Warnings what may make the traffic wrong.
	Notes, Warnings []string

	name     string
	opts     Options
	spool    spool
	names    [3]nameChoice
	decimals decimals
	// per is the time that a table's rates are for, or 0 if it has counts.
	per time.Duration
	// logs are those that have been read, and joined means that there are several.
	logs   []logExtent
	joined bool
	// plain marks a table of time and requests. If no time repeats it is one series,
	// whatever columns stand beside those two.
	plain bool
	// unusedColumns is advice for a table whose times repeat.
	unusedColumns string
}

// Open is Parse for a file, or for several access logs, which add up.
func Open(ctx context.Context, opts Options, paths ...string) (*File, error) {
	f := &File{opts: opts, names: nameChoices(opts.Names), joined: len(paths) > 1}
	var err error
	for i := 0; i < len(paths) && err == nil; i++ {
		err = f.scanFile(ctx, paths[i])
	}
	f.name = strings.Join(paths, ", ")
	return f.finish(err)
}

func (f *File) scanFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	f.name = path
	if err := f.scan(file); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// Parse reads traffic of any kind, gzipped or not. Errors call it name.
func Parse(name string, r io.Reader, opts Options) (*File, error) {
	f := &File{name: name, opts: opts, names: nameChoices(opts.Names)}
	return f.finish(f.scan(r))
}

func (f *File) finish(err error) (*File, error) {
	if err == nil {
		err = f.check()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close frees the temporary file that a long trace takes.
func (f *File) Close() { f.spool.close() }

func (f *File) scan(r io.Reader) error {
	text, head, err := openText(r)
	if err != nil {
		return f.problem(0, "%v", err)
	}
	if f.joined && len(bytes.TrimSpace(head)) == 0 {
		f.Kind = Log // one that has just been rotated
		return nil
	}
	var scanner func(*bufio.Reader) error
	if f.Kind, scanner, err = f.recognise(head); err != nil {
		return err
	}
	switch o := f.opts; {
	case f.joined && f.Kind != Log:
		return fmt.Errorf("%s is %s, and only access logs can be given together; import it by itself", f.name, f.Kind)
	case o.Rates && o.Counts:
		return errors.New("give --rates or --counts, not both")
	case f.Kind != Prometheus && (o.Counts || o.Step != 0):
		return fmt.Errorf("%s is %s; --counts and --step are for Prometheus answers", f.name, f.Kind)
	case f.Kind != Table && f.Kind != Prometheus && o.Rates:
		return fmt.Errorf("%s is %s, which has counts; leave out --rates", f.name, f.Kind)
	case f.Kind != Table && (o.TimeColumn != "" || len(o.ValueColumns) > 0):
		return fmt.Errorf("%s is %s; --time-column and --value-column are for other CSV", f.name, f.Kind)
	}
	return scanner(text)
}

// recognise tells a file's kind by its head.
func (f *File) recognise(head []byte) (Kind, func(*bufio.Reader) error, error) {
	if formats, err := f.logFormats(head); err != nil || len(formats) > 0 {
		return Log, func(text *bufio.Reader) error { return f.scanLog(text, formats) }, err
	}
	start := bytes.TrimSpace(head)
	object, _, _ := bytes.Cut(start, []byte("}"))
	switch isObject := bytes.HasPrefix(start, []byte("{")); {
	case isObject && bytes.Contains(object, []byte(`"grl_slice"`)):
		return Slice, f.scanSlice, nil
	case isObject && bytes.Contains(object, []byte(`"time"`)) && bytes.Contains(object, []byte(`"seconds"`)):
		return Export, f.scanExport, nil
	case bytes.IndexAny(start, "{[") == 0 || strings.EqualFold(filepath.Ext(f.name), ".json"):
		return Prometheus, f.scanPrometheus, nil
	}
	h, err := f.findHeader(head)
	if err != nil {
		return Table, nil, err
	}
	return h.kind, func(text *bufio.Reader) error { return f.scanTable(text, h) }, nil
}

func (f *File) add(r Record) error {
	if year := r.Time.Year(); year < firstYear || year > lastYear {
		return f.problem(r.Line, "%s is not a time from %d to %d", r.Time.Format(time.RFC3339), firstYear, lastYear)
	}
	if r.Dropped > r.Requests || r.ShadowDropped > r.Requests-r.Dropped {
		return f.problem(r.Line, "more requests were dropped than the %d that were offered", r.Requests)
	}
	for i, name := range partsOf(&r.Bucket) {
		f.names[i].see(*name)
	}
	return f.spool.add(&r)
}

func (f *File) skip(s Skip) {
	if f.Skipped++; f.Skipped <= maxListed {
		f.Skips = append(f.Skips, s)
	}
}

// Records yields the traffic in order of time, and then of the file. It may be called again.
func (f *File) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		type series struct {
			schema.Bucket
			zone schema.Zone
		}
		owed := map[series]float64{} // carried on, or a rate under half a request an interval would vanish
		for r, err := range f.spool.sorted() {
			if err != nil {
				yield(Record{}, err)
				return
			}
			if r.Interval == 0 {
				r.Interval = f.Interval
			}
			if key := (series{r.Bucket, r.Zone}); f.per > 0 {
				due := owed[key] + f.decimals.resolve(r.rate)*r.Interval.Seconds()/f.per.Seconds()
				if due > MaxRequests {
					yield(Record{}, f.problem(r.Line, "the rate makes more than the %d requests that a row may hold", uint64(MaxRequests)))
					return
				}
				r.Requests = uint64(max(0, math.Round(due)))
				owed[key] = due - float64(r.Requests)
			}
			if f.choose(&r) && !yield(r, nil) {
				return
			}
		}
	}
}

// problem words an error as GRL's other files do: file:line: cause.
func (f *File) problem(line int, format string, args ...any) error {
	return yamlfile.Problems{{File: f.name, Line: line, Cause: fmt.Sprintf(format, args...)}}
}
