// Package backtest walks forward through past traffic with the code that sets
// limits in production, and scores the limits that it would have set.
package backtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
)

const (
	day = 24 * time.Hour
	// The plain rule, which every policy is shown beside, is set once a day.
	plainWindow = 28 * day
	plainFactor = 1.3
)

// PlainName describes the plain rule.
const PlainName = "28-day peak times 1.3"

// Options say what to try.
type Options struct {
	Settings limits.Settings
	// Interval is the time between the configurator's runs.
	Interval time.Duration
	// Enforce records what each limit would have dropped in the history that
	// later runs read. Without it, the rule is as if in shadow.
	Enforce bool
}

// A Walk is the limits that some traffic would have had.
type Walk struct {
	Policy, Plain Timeline
	// Writes is how often the policy's rule was written.
	Writes int
	rows   []Row
}

// Run walks through rows, which are in order. No run reads a row before it has ended.
func Run(ctx context.Context, rows []Row, o Options) (*Walk, error) {
	if o.Interval < time.Minute || o.Interval > day {
		return nil, fmt.Errorf("the interval is %s; want 1m to 24h", o.Interval)
	}
	if !slices.ContainsFunc(rows, func(r Row) bool { return r.Requests > 0 }) {
		return nil, errors.New("there is no traffic to learn from")
	}
	start, end := rows[0].Start, rows[len(rows)-1].End
	if err := checkSpan(start, end); err != nil {
		return nil, err
	}
	w := &Walk{rows: rows}
	var past history
	var setting *limits.Setting
	for now := time.Unix(start, 0).UTC().Truncate(o.Interval); now.Unix() < end; now = now.Add(o.Interval) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for ; len(rows) > 0 && rows[0].End <= now.Unix(); rows = rows[1:] {
			row := rows[0]
			if o.Enforce {
				clipped, _ := w.Policy.apply(&row)
				row.Dropped = max(row.Dropped, clipped)
			}
			past.add(&row)
		}
		if firstOfDay := now.Sub(now.Truncate(day)) < o.Interval; firstOfDay || len(w.Plain) == 0 {
			if peak := past.peak(now.Add(-plainWindow)); peak > 0 {
				w.Plain.set(now, plainFactor*peak)
			}
		}
		d := limits.Decide(&o.Settings, now, past.since(now.Add(-o.Settings.Window)), setting)
		setting = d.Setting
		if d.Changed {
			w.Writes++
		}
		if setting != nil {
			w.Policy.follow(setting, now, time.Unix(min(end, now.Add(o.Interval).Unix()), 0))
		}
	}
	if len(w.Policy) == 0 || len(w.Plain) == 0 {
		return nil, fmt.Errorf("too little history for a limit: the traffic spans %.3g days, and the policy needs %.3g, at least half of them with traffic",
			float64(end-start)/day.Seconds(), o.Settings.MinHistory.Hours()/24)
	}
	return w, nil
}

// history adds rows up into steps, as the store does.
type history struct {
	points []usage.Point
	// The last point's sums before rounding, since a scaled count has a fraction.
	offered, dropped float64
}

func (h *history) add(r *Row) {
	step := time.Unix(r.Start, 0).Truncate(limits.Step).Unix()
	if len(h.points) == 0 || h.points[len(h.points)-1].Time != step {
		*h = history{points: append(h.points, usage.Point{Time: step, PeakTime: step})}
	}
	h.offered, h.dropped = h.offered+r.Requests, h.dropped+r.Dropped
	p := &h.points[len(h.points)-1]
	p.Seconds += uint32(r.Seconds)
	p.Offered, p.Dropped = uint64(math.Round(h.offered)), uint64(math.Round(h.dropped))
	if r.peak() > p.Peak {
		p.Peak, p.PeakTime, p.PeakIsMean = r.peak(), r.Start, r.Peak == 0
	}
}

func (h *history) since(from time.Time) []usage.Point {
	i, _ := slices.BinarySearchFunc(h.points, from.Unix(), func(p usage.Point, t int64) int { return int(p.Time - t) })
	return h.points[i:]
}

func (h *history) peak(from time.Time) (peak float64) {
	for _, p := range h.since(from) {
		peak = max(peak, p.Peak)
	}
	return peak
}
