package backtest

import (
	"math"
	"time"

	"github.com/grl/grl/services/internal/chart"
)

// Chart draws each half hour's peak beside both limits.
func (w *Walk) Chart(title, policy string) *chart.Chart {
	const step, seconds = 30 * time.Minute, 1800
	start := time.Unix(w.rows[0].Start, 0).UTC().Truncate(step)
	slot := func(unix int64) int64 { return (unix - start.Unix()) / seconds }
	steps := slot(w.rows[len(w.rows)-1].End-1) + 1
	series := func(name string, style chart.Style, limits Timeline) chart.Series {
		values := make([]float64, steps)
		for i := range values {
			values[i] = math.NaN()
			if limit, ok := limits.At(start.Add(time.Duration(i) * step)); ok {
				values[i] = limit
			}
		}
		return chart.Series{Name: name, Style: style, Step: step, Values: values}
	}
	traffic := series("traffic, at its peak", chart.Backdrop, nil)
	for _, row := range w.rows {
		for i := slot(row.Start); i <= min(slot(row.End-1), steps-1); i++ {
			if math.IsNaN(traffic.Values[i]) || row.peak() > traffic.Values[i] {
				traffic.Values[i] = row.peak()
			}
		}
	}
	return &chart.Chart{Title: title, Unit: "requests a second", Start: start, Series: []chart.Series{
		series(policy, chart.Line, w.Policy), series(PlainName, chart.Threshold, w.Plain), traffic,
	}}
}
