// Package demo runs the whole control loop in one process and sends it a surge.
// Every part is the real one, joined over a real NATS server, and every figure
// is a count of what the limiters decided.
package demo

import (
	"context"
	"log/slog"
	"time"
)

// A Script is a global limit and the traffic to send against it.
type Script struct {
	// Limit is in requests a second.
	Limit           float64
	LimitersPerZone int
	Phases          []Phase
}

// A Phase is a steady rate of requests a second, for whole seconds.
type Phase struct {
	Name    string  `json:"name"`
	Rate    float64 `json:"rate"`
	Seconds int     `json:"seconds"`
	// StopControllers stops them, for good, as the phase begins.
	StopControllers bool `json:"-"`
}

// Surge returns the script of grl demo. The surge comes back before the
// controllers stop, as failing open shows only while there is something to drop.
func Surge() Script {
	return Script{
		Limit:           30_000,
		LimitersPerZone: 9,
		Phases: []Phase{
			{Name: "calm", Rate: 22_000, Seconds: 3},
			{Name: "surge", Rate: 367_000, Seconds: 6},
			{Name: "calm again", Rate: 22_000, Seconds: 4},
			{Name: "second surge", Rate: 367_000, Seconds: 3},
			{Name: "controllers stopped", Rate: 367_000, Seconds: 7, StopControllers: true},
		},
	}
}

// Limiters returns how many limiters share the traffic.
func (s Script) Limiters() int { return s.LimitersPerZone * len(zones) }

// Duration returns how long the traffic lasts.
func (s Script) Duration() time.Duration {
	var d time.Duration
	for _, p := range s.Phases {
		d += p.duration()
	}
	return d
}

func (p Phase) duration() time.Duration { return time.Duration(p.Seconds) * time.Second }

// A Display shows a run as it happens.
type Display interface {
	// Show is called as each sample closes, with all the samples so far.
	Show(samples []Sample) error
}

// Run plays the script and sums it up. It leaves nothing behind, even if ctx
// ends first. The display may be nil.
func Run(ctx context.Context, script Script, display Display, log *slog.Logger) (Report, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	fleet, err := startFleet(ctx, abort, script, log)
	if err != nil {
		return Report{}, err
	}
	defer fleet.close()

	traffic := newTraffic(fleet)
	if err := traffic.warmUp(ctx, script.Phases[0].Rate); err != nil {
		return Report{}, err
	}

	// There is room for every sample, so a slow terminal cannot slow the traffic.
	closed := make(chan Sample, script.Duration()/sampleEvery)
	go func() {
		defer close(closed)
		traffic.play(ctx, script.Phases, closed)
	}()
	var samples []Sample
	for sample := range closed {
		samples = append(samples, sample)
		if display != nil && ctx.Err() == nil {
			if err := display.Show(samples); err != nil {
				abort(err)
			}
		}
	}
	if err := context.Cause(ctx); err != nil {
		return Report{}, err
	}
	return summarise(script, samples), nil
}
