package backtest

import (
	"context"
	"fmt"
	"time"

	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/services/internal/usage"
)

// A Row is the traffic of one interval.
type Row struct {
	// Start and End are Unix seconds. Seconds is how many of them had data.
	Start, End, Seconds int64
	// Requests includes Dropped.
	Requests, Dropped float64
	// Peak is the count of the busiest second, or 0 if that is not known.
	Peak float64
}

func (r *Row) rate() float64 { return r.Requests / float64(r.Seconds) }
func (r *Row) peak() float64 { return max(r.Peak, r.rate()) }

// above returns how many requests a limit would have dropped, if all but the
// busiest second were even.
func (r *Row) above(limit float64) float64 {
	return max(0, r.Requests-limit*float64(r.Seconds), r.Peak-limit)
}

// FromTrace returns a trace's rows, with their counts multiplied by scale.
func FromTrace(t *trace.Trace, scale float64) ([]Row, error) {
	if !(scale > 0) {
		return nil, fmt.Errorf("the scale is %g; want a number above 0", scale)
	}
	seconds := int64(t.Interval / time.Second)
	rows := make([]Row, len(t.Rows))
	for i, r := range t.Rows {
		row := Row{Start: r.Time.Unix(), End: r.Time.Unix() + seconds, Seconds: seconds, Requests: float64(r.Requests) * scale}
		if !(row.Requests <= trace.MaxRequests) {
			return nil, fmt.Errorf("a scale of %g puts line %d over %g requests", scale, r.Line, float64(trace.MaxRequests))
		}
		if seconds == 1 {
			row.Peak = row.Requests
		}
		rows[i] = row
	}
	return rows, nil
}

// FromHistory returns all that history has of a series, by the minute.
func FromHistory(ctx context.Context, history usage.Reader, service usage.Service, series usage.Series) ([]Row, error) {
	const step, atOnce = 60, 28 * day
	var rows []Row
	if err := checkSpan(service.First.Unix(), service.Latest.Unix()); err != nil {
		return nil, err
	}
	for from := service.First.Truncate(day); !from.After(service.Latest); from = from.Add(atOnce) {
		points, err := history.Read(ctx, usage.Query{Series: []usage.Series{series}, From: from, To: from.Add(atOnce), Step: step * time.Second})
		if err != nil {
			return nil, err
		}
		for _, p := range points[0] {
			row := Row{Start: p.Time, End: p.Time + max(step, int64(p.Seconds)), Seconds: int64(p.Seconds), Requests: float64(p.Offered), Dropped: float64(p.Dropped)}
			if !p.PeakIsMean {
				row.Peak = p.Peak
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func checkSpan(first, last int64) error {
	const mostDays = 5 * 366
	if days := (last - first) / 86400; days > mostDays {
		return fmt.Errorf("the traffic spans %d days, from %s to %s; the most is %d", days, date(first), date(last), mostDays)
	}
	return nil
}

func date(unix int64) string { return time.Unix(unix, 0).UTC().Format(time.DateOnly) }
