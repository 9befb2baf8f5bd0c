package demo

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/grl/grl/enforcement"
)

const (
	paceEvery     = time.Millisecond
	warmUpTimeout = 20 * time.Second
)

var requests = []enforcement.Request{
	{Service: service, Caller: "eats", Procedure: "/geocode"},
	{Service: service, Caller: "eats", Procedure: "/eta"},
	{Service: service, Caller: "rides", Procedure: "/route"},
	{Service: service, Caller: "rides", Procedure: "/eta"},
}

// traffic asks the fleet's limiters for decisions, from one goroutine.
type traffic struct {
	fleet *fleet
	rand  *rand.Rand
}

func newTraffic(f *fleet) *traffic {
	return &traffic{fleet: f, rand: rand.New(rand.NewPCG(1, 1))}
}

// send asks for n decisions. The square root skews the choice of limiter, so
// that the last zone takes seven times the traffic of the first: an equal share
// of the limit for each would drop good traffic.
func (t *traffic) send(n int) Counts {
	counts := Counts{Offered: n}
	limiters := t.fleet.limiters
	for range n {
		pick := int(math.Sqrt(t.rand.Float64()) * float64(len(limiters)))
		if limiters[min(pick, len(limiters)-1)].Decide(requests[t.rand.IntN(len(requests))]).Allowed {
			counts.Admitted++
		}
	}
	return counts
}

// warmUp sends unrecorded traffic until every limiter has heard a controller.
func (t *traffic) warmUp(ctx context.Context, rate float64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, warmUpTimeout, errors.New("the limiters heard from no controller"))
	defer cancel()
	sent := 0
	for now := range ticks(ctx) {
		sent += t.send(int(rate*now.Seconds()) - sent).Offered
		if sent > 0 && t.fleet.failingOpen() == 0 {
			return nil
		}
	}
	return context.Cause(ctx)
}

// play sends the phases. A decision is counted in the sample in which it was
// made, so if the machine stalls, the gap and the catching up both show.
func (t *traffic) play(ctx context.Context, phases []Phase, closed chan<- Sample) {
	var (
		phaseStart time.Duration
		sent       int // in this phase
		sample     = Sample{End: sampleEvery}
	)
	for now := range ticks(ctx) {
		for now >= sample.End {
			sample.Phase = phases[0].Name
			sample.FailingOpen = t.fleet.failingOpen()
			closed <- sample
			if sample.End == phaseStart+phases[0].duration() {
				phases = phases[1:]
				if len(phases) == 0 {
					return
				}
				phaseStart, sent = sample.End, 0
			}
			sample = Sample{End: sample.End + sampleEvery}
		}
		if phases[0].StopControllers {
			t.fleet.stopControllers()
		}
		counts := t.send(int(phases[0].Rate*(now-phaseStart).Seconds()) - sent)
		sent += counts.Offered
		sample.count(now, counts)
	}
}

// ticks yields the time since it began, every paceEvery, until ctx ends.
func ticks(ctx context.Context) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		start := time.Now()
		ticker := time.NewTicker(paceEvery)
		defer ticker.Stop()
		for ctx.Err() == nil && yield(time.Since(start)) {
			<-ticker.C
		}
	}
}
