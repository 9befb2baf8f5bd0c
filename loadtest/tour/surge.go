package tour

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/grl/grl/loadtest/load"
)

const (
	surgeFactor  = 5
	surgeSeconds = 6
	// The rates are taken after this many seconds, once the loop has met the surge.
	onsetSeconds = 3
)

// An Outcome is what became of one caller's traffic. The rates are a second.
type Outcome struct {
	Caller  string  `json:"caller"`
	Offered float64 `json:"offered"`
	Served  float64 `json:"served"`
	Dropped float64 `json:"dropped"`
	// ShadowDropped is the proxy's own count so far: requests, not a rate.
	ShadowDropped float64 `json:"shadow_dropped_total"`
}

// surge sends a surge from one caller, beside ordinary traffic from the other.
func (t *tour) surge(ctx context.Context) ([]Outcome, error) {
	stream := func(c caller, rate float64) load.Stream {
		return load.Stream{Name: c.name, Target: "http://" + t.proxy, Caller: c.name, Paths: []string{c.procedure}, Steps: load.Steady(rate, surgeSeconds*time.Second)}
	}
	t.say("\nFor %d s, %s sends %d times its busiest rate, and %s its usual traffic. In the last %d s:\n",
		surgeSeconds, eats.name, surgeFactor, rides.name, surgeSeconds-onsetSeconds)
	run, err := load.Start(ctx, load.Plan{Streams: []load.Stream{stream(eats, surgeFactor*eats.busiest), stream(rides, 0.75*rides.busiest)}})
	if err != nil {
		return nil, err
	}
	report := run.Wait()
	shadowDropped, err := t.shadowDropped(ctx)
	if err != nil {
		return nil, err
	}
	if total := report.Series().Total(); total.Failed > 0 {
		return nil, fmt.Errorf("%d of %d requests to the proxy failed; one with: %s", total.Failed, total.Sent, total.Failure)
	}

	var outcomes []Outcome
	t.say("CALLER  OFFERED  SERVED  DROPPED  SHADOW_DROPPED SO FAR\n")
	for _, s := range report.Streams {
		const seconds = surgeSeconds - onsetSeconds
		w := s.Seconds.Window(onsetSeconds, surgeSeconds)
		o := Outcome{s.Name, float64(w.Sent) / seconds, float64(w.OK) / seconds, float64(w.Dropped) / seconds, shadowDropped[s.Name]}
		t.say("%-6s  %5.0f/s  %4.0f/s  %5.0f/s  %.0f\n", o.Caller, o.Offered, o.Served, o.Dropped, o.ShadowDropped)
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

// shadowDropped reads the proxy's metrics, by caller.
func (t *tour) shadowDropped(ctx context.Context) (map[string]float64, error) {
	page, err := get(ctx, t.proxyAdmin, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return nil, err
	}
	counts := map[string]float64{}
	for _, series := range families["grl_requests_total"].GetMetric() {
		labels := map[string]string{}
		for _, l := range series.GetLabel() {
			labels[l.GetName()] = l.GetValue()
		}
		if labels["outcome"] == "shadow_dropped" {
			counts[labels["caller"]] += series.GetCounter().GetValue()
		}
	}
	return counts, nil
}
