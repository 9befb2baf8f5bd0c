package trace

import (
	"math"
	"time"

	"github.com/grl/grl/schema"
)

// check looks at the records in order, for what no one line shows.
func (f *File) check() error {
	if f.plain {
		var last time.Time
		for r, err := range f.spool.sorted() {
			if err != nil {
				return err
			} else if r.Time.Equal(last) {
				f.plain = false
				break
			}
			last = r.Time
		}
	}
	if f.plain {
		f.names = nameChoices(f.opts.Names)
	}
	for _, c := range f.names {
		if err := c.check(); err != nil {
			return f.problem(0, "%v", err)
		}
	}
	switch f.Kind {
	case Table:
		return f.findInterval()
	case Export:
		if err := f.eachGap(func(_, _ *Record) {}); err != nil {
			return err
		}
	case Slice, Prometheus:
		return nil
	}
	var last Record
	for r, err := range f.spool.sorted() {
		if err != nil {
			return err
		} else if last.Line > 0 && r.Time.Sub(last.Time) > longestSilence {
			return f.problem(r.Line, "%s is over a year after line %d, with nothing between; correct the date, or split the file", stamp(r.Time), last.Line)
		}
		last = r
	}
	return nil
}

func stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

// eachGap calls do for each record and the one before it in its series. It refuses a time that repeats.
func (f *File) eachGap(do func(before, r *Record)) error {
	type series struct {
		schema.Bucket
		zone     schema.Zone
		rule     string
		interval time.Duration
	}
	latest := map[series]*Record{}
	var now time.Time
	for r, err := range f.spool.sorted() {
		if err != nil {
			return err
		}
		if f.Kind == Export && r.Time.After(now) {
			clear(latest) // its names may be countless, and its gaps do not matter
		}
		now = r.Time
		key := series{r.Bucket, r.Zone, r.rule, r.Interval}
		if f.plain {
			key = series{}
		}
		if before := latest[key]; before != nil && before.Time.Equal(r.Time) {
			return f.problem(r.Line, "%s is also on line %d; keep one row for each time, or restore the seconds or the zone if the times have lost them%s",
				stamp(r.Time), before.Line, f.unusedColumns)
		} else if before != nil {
			do(before, &r)
		}
		latest[key] = &r
	}
	return nil
}

// findInterval infers a table's interval from the gaps within each series.
func (f *File) findInterval() error {
	type place struct {
		time           time.Time
		line, previous int
	}
	gaps, first := gapCounts{}, map[time.Duration]place{}
	err := f.eachGap(func(before, r *Record) {
		gap := r.Time.Sub(before.Time)
		if gaps[gap]++; gaps[gap] == 1 {
			first[gap] = place{r.Time, r.Line, before.Line}
		}
	})
	if err != nil {
		return err
	} else if len(gaps) == 0 {
		return f.problem(0, "it takes two rows with counts to show the interval, and no series has two")
	}
	f.Interval = gaps.likelyInterval()
	var odd time.Duration
	for gap, at := range first {
		if (gap%time.Second != 0 || gap%f.Interval != 0) && (odd == 0 || at.line < first[odd].line) {
			odd = gap
		}
	}
	switch at := first[odd]; {
	case odd == 0:
		return nil
	case odd%time.Second != 0:
		return f.problem(at.line, "%s is %s after line %d; sum the counts into intervals of whole seconds", stamp(at.time), odd, at.previous)
	default:
		return f.problem(at.line, "%s is %s after line %d, but the interval seems to be %s; give each row the start of its interval", stamp(at.time), odd, at.previous, f.Interval)
	}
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
