package backtest

import (
	"fmt"
	"time"
)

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
