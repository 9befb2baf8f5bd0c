package demo

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A Report sums up a run.
type Report struct {
	Limit    float64       `json:"limit"`
	Limiters int           `json:"limiters"`
	Seconds  []Second      `json:"seconds"`
	Phases   []PhaseReport `json:"phases"`

	// FirstDropSeconds runs from the start of the first surge to its first drop.
	// It is nil if the surge met none.
	FirstDropSeconds *float64 `json:"first_drop_seconds"`
	// FailOpenSeconds runs from the controllers' stop to the last drop. It is nil
	// unless every limiter ended up failing open.
	FailOpenSeconds *float64 `json:"fail_open_seconds"`
}

// A Second is the decisions of one whole second.
type Second struct {
	// Second counts from 1.
	Second int    `json:"second"`
	Phase  string `json:"phase"`
	Counts
	DropRatio   float64 `json:"drop_ratio"`
	FailingOpen int     `json:"failing_open"`
}

// A PhaseReport scores a phase over its whole seconds, in limit-seconds: 1 is
// as many requests as the limit allows in a second.
type PhaseReport struct {
	Phase
	Counts
	// Excess is what was admitted above the limit.
	Excess float64 `json:"excess"`
	// Shortfall is what was dropped although the limit had room for it.
	Shortfall float64 `json:"shortfall"`
}

func summarise(script Script, samples []Sample) Report {
	r := Report{Limit: script.Limit, Limiters: script.Limiters()}
	for _, s := range coarsen(samples, samplesPerSecond) {
		r.Seconds = append(r.Seconds, Second{int(s.End / time.Second), s.Phase, s.Counts, s.dropRatio(), s.FailingOpen})
	}

	surge := slices.IndexFunc(script.Phases, func(p Phase) bool { return p.Rate > script.Limit })
	outage := slices.IndexFunc(script.Phases, func(p Phase) bool { return p.StopControllers })
	from := 0
	for i, phase := range script.Phases {
		to := from + phase.Seconds
		r.Phases = append(r.Phases, score(phase, r.Seconds[from:to], script.Limit))
		start := time.Duration(from) * time.Second
		if s := merge(samples[from*samplesPerSecond : to*samplesPerSecond]); i == surge && s.dropped() > 0 {
			r.FirstDropSeconds = new((s.firstDrop - start).Seconds())
		}
		if s := merge(samples); i == outage && s.FailingOpen == r.Limiters {
			r.FailOpenSeconds = new(max(s.lastDrop-start, 0).Seconds())
		}
		from = to
	}
	return r
}

func score(phase Phase, seconds []Second, limit float64) PhaseReport {
	p := PhaseReport{Phase: phase}
	for _, s := range seconds {
		p.add(s.Counts)
		offered, admitted := float64(s.Offered), float64(s.Admitted)
		p.Excess += max(0, admitted-limit) / limit
		p.Shortfall += max(0, min(offered, limit)-admitted) / limit
	}
	return p
}

// String returns the closing summary.
func (r Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "phase\t%9s\t%10s\t%6s\t%9s\n", "offered/s", "admitted/s", "excess", "shortfall")
	for _, p := range r.Phases {
		fmt.Fprintf(w, "%s\t%9s\t%10s\t%6.2f\t%9.2f\n", p.Name, grouped(p.Offered/p.Seconds), grouped(p.Admitted/p.Seconds), p.Excess, p.Shortfall)
	}
	fmt.Fprint(w, "\nExcess passed above the limit; shortfall was dropped below it. Both are in\n")
	fmt.Fprintf(w, "limit-seconds: 1 is %s requests.\n\n", grouped(r.Limit))
	fmt.Fprintf(w, "From the surge to the first drop:\t%s\n", secondsOr(r.FirstDropSeconds, "nothing was dropped"))
	fmt.Fprintf(w, "From the controllers' stop to failing open:\t%s\n", secondsOr(r.FailOpenSeconds, "not every limiter did"))
	_ = w.Flush() // a strings.Builder cannot fail
	return b.String()
}

func secondsOr(seconds *float64, otherwise string) string {
	if seconds == nil {
		return otherwise
	}
	return fmt.Sprintf("%.2f s", *seconds)
}
