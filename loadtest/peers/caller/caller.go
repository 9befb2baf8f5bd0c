// Package caller is the process that sends load, the same for every limiter. It
// reads plans on standard input, and answers each with its requests' outcomes.
package caller

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// Service is the one service that is called.
	Service = "maps"
	// Limit is what each key may send in a second.
	Limit = 500
)

// A Decider asks a limiter about one request, and waits for the answer.
type Decider func(key string) (allowed bool, err error)

// A Phase is a rate, in requests a second over all callers, and how long it lasts.
type Phase struct {
	Rate int
	For  time.Duration
}

// A Plan is an open-loop load: requests fall due whether or not earlier ones were answered.
type Plan struct {
	Start  time.Time
	Phases []Phase
	// Keys share the requests equally. With none, each request has a key that is new.
	Keys int
	// Tick is how often the requests that have fallen due leave together.
	Tick time.Duration
	// This is caller number Index of Callers, who take the ticks in turn.
	Index, Callers int
}

// An Outcome is what became of one request.
type Outcome struct {
	// Due counts from the plan's start, and Took from Due.
	Due, Took time.Duration
	Key       int
	Allowed   bool
}

// Serve says that it is ready, then runs plans until standard input ends.
func Serve(decide Decider) error {
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for outcomes := []Outcome{}; ; {
		if err := out.Encode(outcomes); err != nil {
			return err
		}
		var plan Plan
		err := in.Decode(&plan)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if outcomes, err = plan.run(decide); err != nil {
			return fmt.Errorf("a decision failed: %w", err)
		}
		// CPU is read as the plan ends, and must not include the encoding.
		time.Sleep(time.Until(plan.Start.Add(plan.Length() + 50*time.Millisecond)))
	}
}

// Length is the sum of the phases.
func (p Plan) Length() (length time.Duration) {
	for _, phase := range p.Phases {
		length += phase.For
	}
	return length
}

func (p Plan) keyOf(inPhase, inAll int) int {
	if p.Keys == 0 {
		return inAll
	}
	return inPhase % p.Keys
}

// schedule lists this caller's requests in order.
func (p Plan) schedule() (requests []Outcome) {
	var began time.Duration
	for _, phase := range p.Phases {
		for i := range int(phase.For * time.Duration(phase.Rate) / time.Second) {
			due := (began + time.Duration(i)*time.Second/time.Duration(phase.Rate)).Truncate(p.Tick)
			if int(due/p.Tick)%p.Callers == p.Index {
				requests = append(requests, Outcome{Due: due, Key: p.keyOf(i, len(requests))})
			}
		}
		began += phase.For
	}
	return requests
}
