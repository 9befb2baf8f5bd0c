package sim

import (
	"slices"
	"time"

	"github.com/grl/grl/schema"
)

// A Stream is one kind of traffic. Its requests come from one of Shape, Counts,
// Batch and Workers.
type Stream struct {
	// With Callers or Procedures, each request draws a number from 1 to that
	// count, which is appended to the name.
	Caller, Procedure   string
	Callers, Procedures int
	// Cost is what each request counts for. Zero means 1.
	Cost uint64

	// Shape gives the rate, and starts over every Repeat if that is set.
	Shape  []Step
	Repeat time.Duration
	// Counts gives the exact number of requests in each second.
	Counts []uint64
	// Arrivals spaces the requests of Shape or Counts.
	Arrivals Arrivals
	// Batch requests arrive at one instant, once in each Every.
	Batch int
	Every time.Duration
	// Each of the Workers sends its next request Latency after one that is
	// admitted, and Backoff after one that is dropped.
	Workers int
	Latency time.Duration
	// The stream is silent before From, and from Until on if that is set.
	From, Until time.Duration

	// Where restricts the stream to the clients of some regions or zones, and
	// Clients, if set, to the first so many of those.
	Where   schema.Places
	Clients int
	Pick    Pick
	// InTurn, if set, sends everything to one client, and moves to the next this often.
	InTurn time.Duration
	// Reroute gives a dead client's requests to the living clients of Where.
	Reroute bool
	// ShortLived, if set, makes each arrival the start of a new client.
	ShortLived *ShortLived

	// A dropped request is sent again after Backoff, up to Retries times.
	Retries int
	Backoff time.Duration

	// rename, if set, gives each request its own names.
	rename func(*schema.Bucket)
}

// A Step sets the rate from a time on. With Ramp, the rate moves there in a
// straight line from the step before.
type Step struct {
	At   time.Duration
	Rate float64
	Ramp bool
}

// Arrivals is how requests are spaced in time.
type Arrivals string

// The spacings. Empty means RandomArrivals.
const (
	RandomArrivals Arrivals = "random" // Poisson
	EvenArrivals   Arrivals = "even"
)

// A Pick is how a request chooses its client.
type Pick string

// The ways to pick. Empty means PickRandom.
const (
	PickRandom     Pick = "random"
	PickRoundRobin Pick = "round_robin"
	PickSticky     Pick = "sticky" // each worker keeps to one client
)

// A ShortLived client starts, waits for Wait, decides Requests that are spread
// evenly over Lifetime, and then closes cleanly.
type ShortLived struct {
	Requests       int
	Wait, Lifetime time.Duration
}

func (s *Stream) cost() uint64 { return max(s.Cost, 1) }

func (s *Stream) rate(at time.Duration) float64 {
	if s.Repeat > 0 {
		at %= s.Repeat
	}
	var last Step
	for _, step := range s.Shape {
		if step.At > at {
			if step.Ramp {
				return last.Rate + (step.Rate-last.Rate)*float64(at-last.At)/float64(step.At-last.At)
			}
			break
		}
		last = step
	}
	return last.Rate
}

// peak returns the most requests in a second, before retries.
func (s *Stream) peak() float64 {
	if s.ShortLived != nil {
		return s.peakArrivals() * float64(s.ShortLived.Requests)
	}
	return s.peakArrivals()
}

func (s *Stream) peakArrivals() (peak float64) {
	switch {
	case len(s.Counts) > 0:
		return float64(slices.Max(s.Counts))
	case s.Batch > 0:
		return float64(s.Batch) / min(s.Every, time.Second).Seconds()
	case s.Workers > 0:
		return float64(s.Workers) / min(s.Latency, s.Backoff, time.Second).Seconds()
	}
	for _, step := range s.Shape {
		peak = max(peak, step.Rate)
	}
	return peak
}

// label returns the stream's names, with a * in place of a number.
func (s *Stream) label() (caller, procedure string) {
	caller, procedure = s.Caller, s.Procedure
	if s.Callers > 0 {
		caller += "*"
	}
	if s.Procedures > 0 {
		procedure += "*"
	}
	return caller, procedure
}
