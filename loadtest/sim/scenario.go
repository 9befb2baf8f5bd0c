// Package sim measures a control law in virtual time. GRL's own law is the
// production cores; the others are baselines. It is not offered to other programs.
package sim

import (
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// The service that a scenario's traffic goes to.
const service = "sim"

// A Scenario is a fleet, its traffic, and what goes wrong.
type Scenario struct {
	Name, About string
	// Notes say what was assumed in reading it.
	Notes []string
	// Duration and Warmup are whole seconds. Scoring starts after Warmup.
	Duration, Warmup time.Duration
	// Limit is the global limit of the whole service, which runs are scored against.
	Limit float64
	Shed  schema.Shed
	// Rules, if given, are enforced in place of Limit and Shed. See Law.RunsRules.
	Rules []schema.Rule

	Layout  virtual.Layout
	Network virtual.Network
	Traffic []Stream
	Faults  []Fault
	// Unaligned delays steps and faults by a random part of a second, so that they
	// fall inside the whole seconds that a run is scored on.
	Unaligned bool
}

// SetClients spreads n clients evenly over the scenario's zones, and gives each
// zone at least one.
func (s *Scenario) SetClients(n int) {
	zones := make([]virtual.Zone, len(s.Layout.Zones))
	for i, z := range s.Layout.Zones {
		zones[i] = virtual.Zone{Name: z.Name, Clients: max(1, (n+len(zones)-1-i)/len(zones))}
	}
	s.Layout.Zones = zones
}

func (s *Scenario) rules() []schema.RuleSet {
	rules := s.Rules
	if rules == nil {
		rules = []schema.Rule{{Name: "limit", Limit: s.Limit, Shed: s.Shed}}
	}
	return []schema.RuleSet{{Service: service, Rules: rules}}
}
