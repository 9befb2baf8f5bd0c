package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/grl/grl/schema/trace"
)

// readTrace returns a trace's requests in each second, times scale. It stops
// after length, if that is set.
func (s *Scenario) readTrace(path string, scale float64, length time.Duration) ([]uint64, error) {
	t, err := trace.Load(path)
	if err != nil {
		return nil, err
	}
	span := t.End().Sub(t.Start())
	if length > 0 {
		span = min(span, length)
	}
	if span > MaxDuration {
		return nil, fmt.Errorf("%s lasts %.1f days, and a run at most %.0f; set a duration to play only its start", path, span.Hours()/24, MaxDuration.Hours()/24)
	}
	rows := t.Rows
	for i, row := range rows {
		if row.Time.Sub(t.Start()) >= span {
			rows = rows[:i]
			break
		}
		if rate := float64(row.Requests) * scale / t.Interval.Seconds(); rate > MaxRate {
			return nil, fmt.Errorf("%s:%d: %.0f requests a second; the most is %d, so set a smaller scale", path, row.Line, rate, MaxRate)
		}
	}

	counts := make([]uint64, span/time.Second)
	missing := len(counts)
	owed := 0.0 // rounding is carried on, so the total is kept
	for _, row := range rows {
		seconds := counts[row.Time.Sub(t.Start())/time.Second:]
		seconds = seconds[:min(len(seconds), int(t.Interval/time.Second))]
		for i := range seconds {
			owed += float64(row.Requests) * scale / t.Interval.Seconds()
			whole := max(0, math.Round(owed))
			seconds[i], owed = uint64(whole), owed-whole
		}
		missing -= len(seconds)
	}
	if t.Interval > time.Second {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: each count is spread evenly over its %s, which hides shorter bursts", path, t.Interval))
	}
	if missing > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: no data for %s of %s, which is played as no traffic", path, time.Duration(missing)*time.Second, span))
	}
	return counts, nil
}
