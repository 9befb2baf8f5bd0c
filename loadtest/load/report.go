package load

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A Report is what happened to each stream of a plan, in the plan's order.
type Report struct {
	Streams []StreamReport
}

// A StreamReport is a stream and its outcomes.
type StreamReport struct {
	Stream
	Seconds Series `json:"seconds"`
}

// Series sums the streams with any of these names, or all if none is given.
func (r Report) Series(names ...string) Series {
	sum := Series{}
	for _, s := range r.Streams {
		if len(names) > 0 && !slices.Contains(names, s.Name) {
			continue
		}
		sum = sum.extended(len(s.Seconds))
		for i, second := range s.Seconds {
			sum[i].add(second)
		}
	}
	return sum
}

// MarshalJSON adds the sums that a reader would otherwise have to work out.
func (r Report) MarshalJSON() ([]byte, error) {
	type stream struct {
		StreamReport
		Total Tally `json:"total"`
	}
	streams := make([]stream, len(r.Streams))
	for i, s := range r.Streams {
		streams[i] = stream{s, s.Seconds.Total()}
	}
	all := r.Series()
	return json.Marshal(struct {
		Total   Tally    `json:"total"`
		Seconds Series   `json:"seconds"`
		Streams []stream `json:"streams"`
	}{all.Total(), all, streams})
}

// A Series has one tally for each second of a run. A request belongs to the
// second in which it was due.
type Series []Tally

// Total sums the whole series.
func (s Series) Total() Tally { return s.Window(0, len(s)) }

// Window sums the seconds from from up to, but not including, to.
func (s Series) Window(from, to int) Tally {
	var sum Tally
	for i := max(from, 0); i < min(to, len(s)); i++ {
		sum.add(s[i])
	}
	return sum
}

// String returns a table with a row for each second and one for the total.
func (s Series) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(label string, t Tally) {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%.2f\t%.2f\t%.2f\t\n", label, t.Sent, t.OK, t.Dropped, t.Failed, t.Skipped,
			millis(t.Latency.Quantile(0.5)), millis(t.Latency.Quantile(0.99)), millis(t.Late.Quantile(0.99)))
	}
	fmt.Fprintln(w, "second\tsent\tok\tdropped\tfailed\tskipped\tp50 ms\tp99 ms\tlate p99 ms\t")
	for i, t := range s {
		row(fmt.Sprint(i), t)
	}
	row("total", s.Total())
	_ = w.Flush() // a strings.Builder cannot fail
	return b.String()
}

func (s Series) extended(n int) Series {
	return append(s, make(Series, max(0, n-len(s)))...)
}

// A Tally counts requests by outcome. Sent is OK + Dropped + Failed.
type Tally struct {
	Sent int `json:"sent"`
	// OK got a status below 400, and Dropped got 429.
	OK      int `json:"ok"`
	Dropped int `json:"dropped"`
	// Failed got any other status, or no whole answer in time.
	Failed int `json:"failed"`
	// Skipped were due but not sent: too many were in flight, or the generator
	// was more than a timeout behind.
	Skipped int `json:"skipped"`
	// Failure is the cause of one failed request.
	Failure string `json:"failure,omitempty"`

	// Latency runs from sending to the end of the answer, for OK and Dropped.
	Latency Histogram `json:"latency_ms"`
	// Late runs from when a request was due to when it was sent. If it is large,
	// the generator was short of CPU and the other figures mean little.
	Late Histogram `json:"late_ms"`

	// FirstDrop and LastDrop are when those requests were answered, from the
	// start of the run. They are zero if none was dropped.
	FirstDrop time.Duration `json:"-"`
	LastDrop  time.Duration `json:"-"`
}

// Err describes the failed requests, and is nil if there were none.
func (t Tally) Err() error {
	if t.Failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d requests failed; one with: %s", t.Failed, t.Sent, t.Failure)
}

// A result is the fate of one request. Times are from the start of the run.
type result struct {
	due, sent, answered time.Duration
	skipped, dropped    bool
	err                 error
}

func (t *Tally) count(r result) {
	if r.skipped {
		t.Skipped++
		return
	}
	t.Sent++
	t.Late.record(r.sent - r.due)
	switch {
	case r.err != nil:
		t.Failed++
		t.Failure = cmp.Or(t.Failure, r.err.Error())
		return
	case r.dropped:
		t.Dropped++
		t.spanDrops(r.answered, r.answered)
	default:
		t.OK++
	}
	t.Latency.record(r.answered - r.sent)
}

func (t *Tally) add(o Tally) {
	t.Sent += o.Sent
	t.OK += o.OK
	t.Dropped += o.Dropped
	t.Failed += o.Failed
	t.Skipped += o.Skipped
	t.Failure = cmp.Or(t.Failure, o.Failure)
	t.Latency.add(o.Latency)
	t.Late.add(o.Late)
	if o.Dropped > 0 {
		t.spanDrops(o.FirstDrop, o.LastDrop)
	}
}

func (t *Tally) spanDrops(first, last time.Duration) {
	t.FirstDrop = min(cmp.Or(t.FirstDrop, first), first)
	t.LastDrop = max(t.LastDrop, last)
}
