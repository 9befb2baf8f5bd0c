package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/schema/wire"
)

// Trace is a Source that reads a CSV file of time,requests as the traffic of one
// bucket. A row's count is spread evenly over its interval.
type Trace struct {
	Path    string
	Service string
	// Caller defaults to unknown, Procedure to /, and Zone to us/a.
	Caller, Procedure string
	Zone              schema.Zone
	// Scale multiplies the counts. Zero means 1.
	Scale float64
	// From and To, if set, select a part. To is not included.
	From, To time.Time
}

// Seconds implements [Source].
func (t Trace) Seconds(context.Context) iter.Seq2[Second, error] {
	return func(yield func(Second, error) bool) {
		if err := t.read(func(s Second) bool { return yield(s, nil) }); err != nil {
			yield(Second{}, err)
		}
	}
}

func (t Trace) read(yield func(Second) bool) error {
	part, scale := span{t.From, t.To}, cmp.Or(t.Scale, 1)
	if err := part.check(); err != nil {
		return err
	} else if t.Service == "" {
		return errors.New("a trace needs the name of its service")
	} else if !(scale > 0) || math.IsInf(scale, 0) {
		return fmt.Errorf("scale %v: want a number above 0", scale)
	}
	interval, rows, err := trace.Stream(t.Path)
	if err != nil {
		return err
	}
	var (
		owed float64   // rounding is carried on, so the total is kept
		next time.Time // the second after the last one yielded
	)
	for row, err := range rows {
		if err != nil || part.tooLate(row.Time) {
			return err
		}
		end := row.Time.Add(interval)
		if part.tooEarly(end) {
			continue
		}
		rate := float64(row.Requests) * scale / interval.Seconds()
		if rate > wire.MaxRate {
			return fmt.Errorf("%s:%d: %.0f requests a second; the most is %.0f, so set a smaller scale", t.Path, row.Line, rate, wire.MaxRate)
		}
		// A trace is cut from traffic that was already flowing, and that must not
		// pass for a surge.
		if row.Time.Sub(next) > shortGap {
			for before := shortGap; before > 0; before -= time.Second {
				if !yield(t.second(row.Time.Add(-before), math.Round(rate), true)) {
					return nil
				}
			}
		}
		for next = row.Time; next.Before(end) && !part.tooLate(next); next = next.Add(time.Second) {
			owed += rate
			whole := max(0, math.Round(owed))
			owed -= whole
			if !yield(t.second(next, whole, part.leadsIn(next))) {
				return nil
			}
		}
	}
	return nil
}

func (t Trace) second(at time.Time, offered float64, leadIn bool) Second {
	return Second{Time: at, LeadIn: leadIn, Counts: []Count{{
		Zone: t.Zone, Service: t.Service, Caller: cmp.Or(t.Caller, schema.Unknown), Procedure: cmp.Or(t.Procedure, "/"), Offered: uint64(offered),
	}}}
}
