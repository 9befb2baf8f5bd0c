package chart

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func texts(t *testing.T, c *Chart) []string {
	t.Helper()
	var image struct {
		Texts []string `xml:"text"`
	}
	svg := c.SVG()
	if err := xml.Unmarshal(svg, &image); err != nil || strings.Contains(string(svg), "NaN") {
		t.Fatalf("%v in:\n%s", err, svg)
	}
	return image.Texts
}

func TestNamesStayText(t *testing.T) {
	const name = `</text><script>"&'`
	got := texts(t, &Chart{Title: name + "\x1b", Unit: name, Series: []Series{{Name: name}}})
	if got[0] != name+"\ufffd" || got[1] != name || got[len(got)-1] != name {
		t.Errorf("got %q", got)
	}
}

func TestAxesHaveRoundLabels(t *testing.T) {
	for _, tt := range []struct {
		start time.Time
		span  time.Duration
		peak  float64
		want  string
	}{
		{time.Time{}, 30 * time.Second, 367_000, "0|100k|200k|300k|0 s|5 s|10 s|15 s|20 s|25 s|30 s"},
		{time.Time{}, 9 * time.Minute, 0.3, "0|0.1|0.2|0.3|0 min|2 min|4 min|6 min|8 min"},
		{time.Date(2024, 3, 1, 4, 0, 0, 0, time.UTC), 5 * day, 9, "0|2|4|6|8|2 Mar 2024|3 Mar 2024|4 Mar 2024|5 Mar 2024|6 Mar 2024"},
	} {
		all := texts(t, &Chart{Start: tt.start, Series: []Series{{Step: tt.span, Values: []float64{tt.peak}}}})
		if got := strings.Join(all[2:len(all)-1], "|"); got != tt.want {
			t.Errorf("got %s, want %s", got, tt.want)
		}
	}
}

func TestALongSeriesKeepsItsPeakItsDipAndItsGap(t *testing.T) {
	values := slices.Repeat([]float64{50}, 1_000_000)
	values[123_457], values[765_431] = 100, 10
	copy(values[400_000:], slices.Repeat([]float64{math.NaN()}, 10_000))
	c := Chart{Series: []Series{{Step: time.Second, Values: values}}}
	p := c.fit()
	d := p.path(c.Series[0])
	for _, v := range []float64{100, 10} {
		if !strings.Contains(d, fmt.Sprintf("V%.1f", p.y(v))) {
			t.Errorf("the line never reaches %v", v)
		}
	}
	if pieces := strings.Count(d, "M"); pieces != 2 || len(d) > 20_000 {
		t.Errorf("%d pieces in %d bytes", pieces, len(d))
	}
}
