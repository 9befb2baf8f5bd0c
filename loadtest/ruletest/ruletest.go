// Package ruletest checks what rules do to the traffic of a test file. Limits are held by
// the simulator's fleet and quotas by the limiter's own code, so it needs no server, and
// the same files always give the same result.
package ruletest

import (
	"context"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

// A Test is traffic to one service, which starts with full limits and unused quotas.
type Test struct {
	name, position string
	rules          schema.RuleSet
	start          time.Time
	sends          []send
	notes          []string
}

// A send is requests that are all alike.
type send struct {
	zone    schema.Zone
	request match.Request
	cost    uint32
	// The requests are spread over lasts, which is 0 if they come at once.
	requests  int
	at, lasts time.Duration
	expect    expectation
}

// A Result is how one test went.
type Result struct {
	Name string `json:"name"`
	// Position is the test's file:line.
	Position string    `json:"position"`
	Passed   bool      `json:"passed"`
	Failures []Failure `json:"failures,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
}

// A Failure is an expectation that was not met.
type Failure struct {
	Position string `json:"position"`
	Cause    string `json:"cause"`
	// Details say what became of the requests, and which quotas they fell short of.
	Details []string `json:"details"`
}

// Run sends the test's traffic. It fails only if ctx ends.
func (t *Test) Run(ctx context.Context) (Result, error) {
	tallies, err := t.play(ctx)
	if err != nil {
		return Result{}, err
	}
	r := Result{Name: t.name, Position: t.position, Notes: t.notes}
	for i := range t.sends {
		r.Failures = append(r.Failures, t.sends[i].judge(&tallies[i], t.rules.Rules)...)
	}
	r.Passed = len(r.Failures) == 0
	return r, nil
}
