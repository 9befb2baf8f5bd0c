package backtest

import (
	"fmt"
	"math"
	"time"

	"github.com/grl/grl/schema/svgchart"
)

// WarmUp is how long into the traffic scoring starts by default: by then the
// default window is full.
const WarmUp = 30 * day

// A Score says how well limits fitted traffic. Lower is better in both.
type Score struct {
	// Clipped is the share of requests above the limit.
	Clipped float64 `json:"clipped"`
	// Slack is the mean limit over the mean traffic, where there is data.
	Slack float64 `json:"slack"`
}

// A Report scores a policy and the plain rule over the same time.
type Report struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Requests float64   `json:"requests"`
	Score
	Plain  Score `json:"plain"`
	Writes int   `json:"writes"`
	// Note says why From is not what was asked for.
	Note string `json:"note,omitempty"`
}

// Report scores from warmUp into the traffic. If that leaves under a day, or
// there is no limit by then, it scores from the first limit.
func (w *Walk) Report(warmUp time.Duration) (Report, error) {
	start, end := time.Unix(w.rows[0].Start, 0).UTC(), time.Unix(w.rows[len(w.rows)-1].End, 0).UTC()
	r := Report{From: start.Add(warmUp), To: end, Writes: w.Writes}
	first := w.Policy[0].Time
	if w.Plain[0].Time.After(first) {
		first = w.Plain[0].Time
	}
	days := func(t time.Time) float64 { return t.Sub(start).Hours() / 24 }
	if first.After(r.From) || end.Sub(r.From) < day {
		r.Note = fmt.Sprintf("Scored from the first limit, on day %.3g of %.3g, and not from day %.3g.", days(first), days(end), days(r.From))
		r.From = first
	}
	if r.Score, r.Requests = w.Score(w.Policy, r.From, end); r.Requests == 0 {
		return r, fmt.Errorf("there is no traffic to score from %s on", r.From.Format(time.RFC3339))
	}
	r.Plain, _ = w.Score(w.Plain, r.From, end)
	return r, nil
}

// Score judges limits on the rows that start in [from, to), and counts their requests.
func (w *Walk) Score(limits Timeline, from, to time.Time) (s Score, requests float64) {
	var clipped, room float64
	for i := range w.rows {
		if row := &w.rows[i]; row.Start >= from.Unix() && row.Start < to.Unix() {
			c, r := limits.apply(row)
			clipped, room, requests = clipped+c, room+r, requests+row.Requests
		}
	}
	if requests > 0 {
		s = Score{Clipped: clipped / requests, Slack: room / requests}
	}
	return s, requests
}

// Chart draws each half hour's peak beside both limits.
func (w *Walk) Chart(title, policy string) *svgchart.Chart {
	const step, seconds = 30 * time.Minute, 1800
	start := time.Unix(w.rows[0].Start, 0).UTC().Truncate(step)
	slot := func(unix int64) int64 { return (unix - start.Unix()) / seconds }
	steps := slot(w.rows[len(w.rows)-1].End-1) + 1
	series := func(name string, style svgchart.Style, limits Timeline) svgchart.Series {
		values := make([]float64, steps)
		for i := range values {
			values[i] = math.NaN()
			if limit, ok := limits.At(start.Add(time.Duration(i) * step)); ok {
				values[i] = limit
			}
		}
		return svgchart.Series{Name: name, Style: style, Step: step, Values: values}
	}
	traffic := series("traffic, at its peak", svgchart.Backdrop, nil)
	for _, row := range w.rows {
		for i := slot(row.Start); i <= min(slot(row.End-1), steps-1); i++ {
			if math.IsNaN(traffic.Values[i]) || row.peak() > traffic.Values[i] {
				traffic.Values[i] = row.peak()
			}
		}
	}
	return &svgchart.Chart{Title: title, Unit: "requests a second", Start: start, Series: []svgchart.Series{
		series(policy, svgchart.Line, w.Policy), series(PlainName, svgchart.Threshold, w.Plain), traffic,
	}}
}

// PlainName describes the plain rule.
const PlainName = "28-day peak times 1.3"
