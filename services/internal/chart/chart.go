// Package chart draws a few series over time as one SVG image. It is not
// offered to other programs.
package chart

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// A Chart has a vertical axis that starts at zero.
type Chart struct {
	Title string
	// Unit labels the vertical axis.
	Unit string
	// Start, if set, labels the time axis in UTC and not as time elapsed.
	Start time.Time
	// Series are in the order of the legend. Where lines meet, the first shows.
	Series []Series
}

// A Series has one value for each Step from the chart's start. NaN leaves a gap.
type Series struct {
	Name   string
	Style  Style
	Step   time.Duration
	Values []float64
}

// A Style says what part a series plays.
type Style int

// The styles.
const (
	Line      Style = iota // the subject, in a colour of its own
	Backdrop               // context, in grey
	Threshold              // a limit, dashed
)

// The image, and the plot within it, in pixels.
const (
	width, height = 880, 400
	left, right   = 64, width - 32
	top, bottom   = 88, height - 36
)

// The image brings its own background, so it is legible on any page. Light
// colours are attributes, for renderers that know no CSS.
const (
	ink, grey = "#24292f", "#959da5"
	darkTheme = `@media (prefers-color-scheme:dark){.paper{fill:#0d1117}text{fill:#d8dee4}.grid{stroke:#30363d}.ink{stroke:#d8dee4}}`
)

// These stand out on both backgrounds, and differ in the common kinds of colour blindness.
var colours = []string{"#1f83d6", "#e06c00", "#b565c9", "#00a07a"}

// SVG draws the chart.
func (c *Chart) SVG() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13">`+"\n", width, height)
	fmt.Fprintf(&b, "<title>%s</title>\n<style>%s</style>\n", escape(c.Title), darkTheme)
	fmt.Fprintf(&b, `<rect class="paper" width="%d" height="%d" rx="6" fill="#fff"/>`+"\n", width, height)
	label(&b, left, 28, `font-size="15" font-weight="bold"`, clip(c.Title, 90))
	label(&b, left, top-10, `font-size="12"`, c.Unit)

	p := c.fit()
	for _, t := range valueTicks(p.peak) {
		fmt.Fprintf(&b, `<path class="grid" d="M%d %.1fH%d" stroke="#e1e4e8"/>`+"\n", left, p.y(t.at), right)
		label(&b, left-8, p.y(t.at)+4, `text-anchor="end"`, t.text)
	}
	for _, t := range timeTicks(c.Start, p.span) {
		fmt.Fprintf(&b, `<path d="M%.1f %dv5" stroke="%s"/>`+"\n", p.x(t.at), bottom, grey)
		label(&b, p.x(t.at), bottom+20, `text-anchor="middle"`, t.text)
	}

	var layers [Threshold + 1]string
	legend, lines := float64(left), 0
	for _, s := range c.Series {
		var pen string
		switch s.Style {
		case Backdrop:
			pen = `stroke="` + grey + `" stroke-width="1.5"`
		case Threshold:
			pen = `class="ink" stroke="` + ink + `" stroke-dasharray="6 4"`
		case Line:
			pen = `stroke="` + colours[lines%len(colours)] + `" stroke-width="1.5"`
			lines++
		}
		layers[s.Style] = fmt.Sprintf(`<path d="%s" fill="none" stroke-linejoin="round" %s/>`+"\n", p.path(s), pen) + layers[s.Style]
		fmt.Fprintf(&b, `<path d="M%.1f 50h18" %s/>`+"\n", legend, pen)
		name := clip(s.Name, 30)
		label(&b, legend+24, 54, "", name)
		legend += 44 + 6.8*float64(utf8.RuneCountInString(name)) // about a letter's width
	}
	b.WriteString(layers[Backdrop] + layers[Line] + layers[Threshold] + "</svg>\n")
	return b.Bytes()
}

// A plot maps seconds and values to pixels.
type plot struct {
	span time.Duration
	peak float64
}

func (c *Chart) fit() plot {
	p := plot{span: time.Second}
	for _, s := range c.Series {
		p.span = max(p.span, s.Step*time.Duration(len(s.Values)))
		for _, v := range s.Values {
			if finite(v) {
				p.peak = max(p.peak, v)
			}
		}
	}
	if p.peak == 0 {
		p.peak = 1
	}
	p.peak *= 1.05
	return p
}

func (p plot) x(seconds float64) float64 { return left + (right-left)*seconds/p.span.Seconds() }
func (p plot) y(value float64) float64   { return bottom - (bottom-top)*max(value, 0)/p.peak }

// path draws s as steps. Values that share a pixel become one stroke from their
// least to their greatest, so the file stays small and no peak is lost.
func (p plot) path(s Series) string {
	var d strings.Builder
	perPixel := max(1, int(math.Ceil(float64(p.span)/float64(max(s.Step, 1))/(right-left))))
	penDown := false
	for from := 0; from < len(s.Values); from += perPixel {
		to := min(from+perPixel, len(s.Values))
		least, greatest, last := math.Inf(1), math.Inf(-1), math.NaN()
		for _, v := range s.Values[from:to] {
			if finite(v) {
				least, greatest, last = min(least, v), max(greatest, v), v
			}
		}
		if math.IsNaN(last) {
			penDown = false
			continue
		}
		if !penDown {
			fmt.Fprintf(&d, "M%.1f %.1f", p.x(s.Step.Seconds()*float64(from)), p.y(last))
			penDown = true
		}
		if least < greatest {
			fmt.Fprintf(&d, "V%.1fV%.1f", p.y(least), p.y(greatest))
		}
		fmt.Fprintf(&d, "V%.1fH%.1f", p.y(last), p.x(s.Step.Seconds()*float64(to)))
	}
	return d.String()
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func label(b *bytes.Buffer, x, y float64, attributes, text string) {
	fmt.Fprintf(b, `<text x="%.1f" y="%.1f" fill="%s" %s>%s</text>`+"\n", x, y, ink, attributes, escape(text))
}

func escape(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder does not fail
	return b.String()
}

func clip(text string, runes int) string {
	if utf8.RuneCountInString(text) <= runes {
		return text
	}
	return fmt.Sprintf("%.*s…", runes-1, text)
}
