package demo

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/guptarohit/asciigraph"
	"golang.org/x/term"
)

// The smallest terminal that a chart fits, and the parts of it.
const (
	minColumns, minRows = 80, 24
	labelColumns        = 10
	textRows            = 12
	ratioRows           = 3
	maxRateRows         = 16
)

// NewDisplay returns a live chart if w is a terminal with room for one, and
// otherwise a plain line for each second.
func NewDisplay(w io.Writer, script Script) Display {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns >= minColumns && rows >= minRows {
			return newChart(w, script, columns, rows)
		}
	}
	return lines{w, script}
}

func headline(s Script) string {
	return fmt.Sprintf("%d limiters in %d zones of %d regions share one limit of %s a second.",
		s.Limiters(), len(zones), len(regions), grouped(s.Limit))
}

type lines struct {
	w      io.Writer
	script Script
}

func (l lines) Show(samples []Sample) error {
	var err error
	switch n := len(samples); {
	case n == 1:
		_, err = fmt.Fprintf(l.w, "%s\n\nsecond  offered  admitted  drop ratio  failing open  phase\n", headline(l.script))
	case n%samplesPerSecond == 0:
		s := merge(samples[n-samplesPerSecond:])
		_, err = fmt.Fprintf(l.w, "%6d  %7d  %8d  %10.3f  %12d  %s\n", s.End/time.Second, s.Offered, s.Admitted, s.dropRatio(), s.FailingOpen, s.Phase)
	}
	return err
}

// A chart redraws itself in place. It changes no mode of the terminal, so there
// is nothing to restore however the demo ends.
type chart struct {
	w         io.Writer
	script    Script
	perColumn int // samples
	columns   int
	rateRows  int
	drawn     int // rows of the last frame
}

func newChart(w io.Writer, script Script, columns, rows int) *chart {
	samples := int(script.Duration() / sampleEvery)
	perColumn := samples/(columns-labelColumns) + 1
	return &chart{
		w: w, script: script,
		perColumn: perColumn,
		columns:   samples / perColumn,
		rateRows:  min(rows-textRows-ratioRows, maxRateRows),
	}
}

func (c *chart) Show(samples []Sample) error {
	if len(samples)%c.perColumn != 0 {
		return nil
	}
	const up, eraseRestOfLine = "\x1b[A", "\x1b[K"
	frame := c.frame(coarsen(samples, c.perColumn))
	_, err := io.WriteString(c.w, strings.Repeat(up, c.drawn)+strings.ReplaceAll(frame, "\n", eraseRestOfLine+"\n"))
	c.drawn = strings.Count(frame, "\n")
	return err
}

func (c *chart) frame(points []Sample) string {
	now := points[len(points)-1]
	status := fmt.Sprintf("%4.1f s  %s", now.End.Seconds(), now.Phase)
	if now.FailingOpen > 0 {
		status += fmt.Sprintf(": %d limiters failing open", now.FailingOpen)
	}
	legend := func(color asciigraph.AnsiColor, name, value string) string {
		return fmt.Sprintf("%s■%s %s %-8s", color, asciigraph.Default, name, value)
	}
	return strings.Join([]string{
		headline(c.script),
		status,
		"",
		legend(asciigraph.DarkOrange, "offered", grouped(c.rate(now.Offered))) +
			legend(asciigraph.LimeGreen, "admitted", grouped(c.rate(now.Admitted))) +
			legend(asciigraph.Gray, "limit", grouped(c.script.Limit)) + "(a second, log scale)",
		c.plotRates(points),
		"",
		legend(asciigraph.DodgerBlue, "drop ratio", fmt.Sprintf("%.3f", now.dropRatio())),
		asciigraph.Plot(series(points, Sample.dropRatio),
			asciigraph.Height(ratioRows), asciigraph.LowerBound(0), asciigraph.UpperBound(1),
			asciigraph.SeriesColors(asciigraph.DodgerBlue),
			asciigraph.YAxisValueFormatter(func(v float64) string { return fmt.Sprintf("%7.2f", v) })),
		"",
	}, "\n")
}

// plotRates uses a log scale: on a linear one that holds the surge, the calm
// rate and the limit would share a row. The scale is fixed, with the limit and
// the peak each exactly on a row, and a value beyond it is drawn at the edge.
func (c *chart) plotRates(points []Sample) string {
	peak := 2 * c.script.Limit
	for _, p := range c.script.Phases {
		peak = max(peak, p.Rate)
	}
	bottom := -math.Round(float64(c.rateRows) / 5)
	top := bottom + float64(c.rateRows)
	step := math.Log(peak/c.script.Limit) / top
	row := func(rate float64) float64 { return math.Round(math.Log(max(rate, 1)/c.script.Limit) / step) }
	clamped := func(count int) float64 { return min(max(row(c.rate(count)), bottom), top) }

	return asciigraph.PlotMany(
		[][]float64{
			make([]float64, c.columns), // the limit is row 0
			series(points, func(s Sample) float64 { return clamped(s.Offered) }),
			series(points, func(s Sample) float64 { return clamped(s.Admitted) }),
		},
		asciigraph.Height(c.rateRows), asciigraph.LowerBound(bottom), asciigraph.UpperBound(top),
		asciigraph.SeriesColors(asciigraph.Gray, asciigraph.DarkOrange, asciigraph.LimeGreen),
		asciigraph.SeriesChars(asciigraph.CreateCharSet("┄")),
		asciigraph.YAxisValueFormatter(func(row float64) string {
			return fmt.Sprintf("%7s", grouped(math.Round(c.script.Limit*math.Exp(row*step)/1000)*1000))
		}),
	)
}

func (c *chart) rate(count int) float64 {
	return float64(count) * samplesPerSecond / float64(c.perColumn)
}

func series(points []Sample, value func(Sample) float64) []float64 {
	values := make([]float64, len(points))
	for i, p := range points {
		values[i] = value(p)
	}
	return values
}

// grouped writes a whole number with commas.
func grouped[N int | float64](n N) string {
	return humanize.Comma(int64(math.RoundToEven(float64(n))))
}
