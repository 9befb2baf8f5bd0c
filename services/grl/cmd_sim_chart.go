package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/loadtest/sim"
	"github.com/grl/grl/services/internal/chart"
)

// simChart draws the first seed's run under each law.
func simChart(c *sim.Comparison) *chart.Chart {
	first := c.Laws[0]
	span := time.Duration(len(first.Bins)) * sim.Bin
	// Single bins show a reaction, but are noise at low rates and a blur in long runs.
	step := sim.Bin
	if c.Limit < 1000 || span > 2*time.Minute {
		step = time.Second
	}
	series := func(name string, style chart.Style, bins []sim.Tally, count func(sim.Tally) uint64) chart.Series {
		s := chart.Series{Name: name, Style: style, Step: step}
		for part := range slices.Chunk(bins, int(step/sim.Bin)) {
			s.Values = append(s.Values, float64(count(sim.Sum(part)))/step.Seconds())
		}
		return s
	}

	offered := "offered"
	if slices.ContainsFunc(c.Laws, func(s sim.Summary) bool { return s.Offered != first.Offered }) {
		offered += " under " + string(first.Law) // retries and workers depend on the law
	}
	all := []chart.Series{series(offered, chart.Backdrop, first.Bins, func(t sim.Tally) uint64 { return t.Offered })}
	for _, s := range c.Laws {
		all = append(all, series("admitted by "+string(s.Law), chart.Line, s.Bins, func(t sim.Tally) uint64 { return t.Admitted }))
	}
	all = append(all, chart.Series{Name: "limit", Style: chart.Threshold, Step: span, Values: []float64{c.Limit}})
	return &chart.Chart{Title: c.Title(), Unit: fmt.Sprintf("requests a second, over each %s", step), Series: all}
}
