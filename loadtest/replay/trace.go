package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"time"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/schema/wire"
)

// Trace is a Source that reads a file, gzipped or not: CSV of counts or rates, an
// access log, a Prometheus answer, an export of history, or a slice from [Save].
// A row's count is spread evenly over its interval.
type Trace struct {
	Path string
	// Service, Caller and Procedure name traffic that the file does not tell apart,
	// and choose one name where it has several. Caller defaults to unknown, and Procedure to /.
	Service, Caller, Procedure string
	// Zone is for traffic that the file does not place. It defaults to us/a.
	Zone schema.Zone
	// Scale multiplies the counts. Zero means 1.
	Scale float64
	// From and To, if set, select a part. To is not included.
	From, To time.Time
	// Rates means that the values of a CSV file are requests a second.
	Rates bool
	// Layout is for a file whose columns or lines do not explain themselves.
	Layout *Layout
	// Logger, if set, is told what was assumed about the file, and if its rows hide bursts.
	Logger *slog.Logger
}

// A Layout says how to read a file. Each field is the flag of grl replay with its name.
type Layout struct {
	TimeColumn string
	// ValueColumns hold the requests. If there are several, each is a caller.
	ValueColumns []string
	// These may also be a Prometheus label, or a field of a log.
	ServiceColumn, CallerColumn, ProcedureColumn string

	// LineFormat is in the notation of nginx's log_format.
	LineFormat string
	// Routes and TrustedProxies find a logged request's procedure and address, as in grl proxy.
	Routes, TrustedProxies []string
}

// Seconds implements [Source].
func (t Trace) Seconds(ctx context.Context) iter.Seq2[Second, error] {
	return func(yield func(Second, error) bool) {
		if err := t.read(ctx, yield); err != nil {
			yield(Second{}, err)
		}
	}
}

func (t Trace) read(ctx context.Context, yield func(Second, error) bool) error {
	if scale := cmp.Or(t.Scale, 1); !(scale > 0) || math.IsInf(scale, 0) {
		return fmt.Errorf("scale %v: want a number above 0", scale)
	} else if err := (span{t.From, t.To}).check(); err != nil {
		return err
	}
	layout, log := cmp.Or(t.Layout, &Layout{}), cmp.Or(t.Logger, slog.New(slog.DiscardHandler))
	namer, err := httprpc.NewNamer(httprpc.Naming{Routes: layout.Routes, TrustedProxies: layout.TrustedProxies, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	file, err := trace.Open(ctx, trace.Options{
		Names:      schema.Bucket{Service: t.Service, Caller: t.Caller, Procedure: t.Procedure},
		Columns:    schema.Bucket{Service: layout.ServiceColumn, Caller: layout.CallerColumn, Procedure: layout.ProcedureColumn},
		TimeColumn: layout.TimeColumn, ValueColumns: layout.ValueColumns, Rates: t.Rates, LineFormat: layout.LineFormat,
		Procedure: func(method, target string) string { return namer.Procedure(nil, method, target) },
	}, t.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, note := range file.Notes {
		log.Info(note)
	}
	for _, warning := range file.Warnings {
		log.Warn(warning)
	}
	for i := range file.Skipped {
		skip := trace.Skip{Cause: "one of too many to list"}
		if i < len(file.Skips) {
			skip = file.Skips[i]
		}
		if !yield(Second{}, (*SkippedRecord)(&skip)) {
			return nil
		}
	}

	// This is no note of the report, where tests that want none would fail on every table.
	var coarsest time.Duration
	defer func() {
		if coarsest > time.Second && file.Kind != trace.Slice {
			log.Warn(fmt.Sprintf("the file has this traffic in rows of up to %v, which are spread evenly, so shorter bursts are hidden and a limit may drop more than is shown", coarsest))
		}
	}()
	intervals := Intervals{All: t.intervals(file, namer, &coarsest), Silent: file.Kind.OmitsSilence(), From: t.From, To: t.To}
	var last time.Time
	return intervals.read(ctx, func(s Second) bool {
		// A trace is cut from traffic that was already flowing, and that must not
		// pass for a surge. A slice has its own lead-in.
		if file.Kind != trace.Slice && s.Time.Sub(last) > shortGap+time.Second {
			for before := shortGap; before > 0; before -= time.Second {
				if !yield(Second{Time: s.Time.Add(-before), Counts: s.Counts, LeadIn: true}, nil) {
					return false
				}
			}
		}
		last = s.Time
		return yield(s, nil)
	})
}

// intervals keeps the length of the longest row with traffic in the range in coarsest.
func (t Trace) intervals(file *trace.File, namer *httprpc.Namer, coarsest *time.Duration) iter.Seq2[Interval, error] {
	return func(yield func(Interval, error) bool) {
		scale := scaler{factor: cmp.Or(t.Scale, 1), owed: map[Count][3]float64{}}
		for r, err := range file.Records() {
			switch rate := float64(r.Requests) * scale.factor / r.Interval.Seconds(); {
			case err != nil:
			case r.Service == "" && r.Requests > 0:
				err = fmt.Errorf("%s: %w", t.Path, ErrNoService)
			case rate > wire.MaxRate && !(span{t.From, t.To}).tooEarly(r.End()) && !(span{t.From, t.To}).tooLate(r.Time):
				err = fmt.Errorf("%s:%d: %.0f requests a second; the most is %.0f, so set a smaller scale", t.Path, r.Line, rate, wire.MaxRate)
			}
			if err != nil {
				yield(Interval{}, err)
				return
			}
			if r.Requests > 0 && r.End().After(t.From) && !(span{t.From, t.To}).tooLate(r.Time) {
				*coarsest = max(*coarsest, r.Interval)
			}
			c := Count{
				Zone: cmp.Or(r.Zone, t.Zone), Service: r.Service, Caller: cmp.Or(r.Caller, schema.Unknown), Procedure: cmp.Or(r.Procedure, "/"),
				Offered: r.Requests, Dropped: r.Dropped, ShadowDropped: r.ShadowDropped, Request: (*Request)(r.Request),
			}
			if c.Request != nil && c.Request.Address != "" && t.Layout != nil && len(t.Layout.TrustedProxies) > 0 {
				c.Request.Address = c.Request.read(namer, map[string]bool{address: true})[address]
			}
			if !yield(Interval{r.Time, int64(r.Interval / time.Second), scale.apply(c), r.LeadIn}, nil) {
				return
			}
		}
	}
}

// ErrNoService means that neither a [Trace] nor its file names a service.
var ErrNoService = errors.New("a trace needs the name of its service")

// A scaler multiplies counts, and carries their rounding on so that totals are kept.
type scaler struct {
	factor float64
	owed   map[Count][3]float64
}

func (s *scaler) apply(c Count) Count {
	if s.factor == 1 {
		return c
	}
	var series Count // A log is one series, since most of its names may come only once.
	if c.Request == nil {
		series = Count{Zone: c.Zone, Service: c.Service, Caller: c.Caller, Procedure: c.Procedure}
	}
	owed := s.owed[series]
	parts := [3]uint64{c.Offered - c.Dropped - c.ShadowDropped, c.Dropped, c.ShadowDropped}
	for i, n := range parts {
		owed[i] += float64(n) * s.factor
		whole := max(0, math.Round(owed[i]))
		parts[i], owed[i] = uint64(whole), owed[i]-whole
	}
	s.owed[series] = owed
	c.Offered, c.Dropped, c.ShadowDropped = parts[0]+parts[1]+parts[2], parts[1], parts[2]
	return c
}
