package sim

import (
	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
)

// A Law is a way to hold a limit.
type Law string

// The laws.
const (
	GRL         Law = "grl"
	Central     Law = "central"
	Formula     Law = "formula"
	TokenBucket Law = "token-bucket"
)

// RunsRules reports whether the law can enforce a scenario's Rules.
func (l Law) RunsRules() bool { return l == GRL || l == Central }

// A decider is one client's answer to a request that arrives at the world's
// present time. draw is a uniform random number.
type decider func(b *schema.Bucket, cost uint64, draw uint32) core.Outcome

// A starter boots a client on a node.
type starter func(*virtual.Node) decider

// Each law sets up its processes other than the clients.
var laws = map[Law]func(*virtual.World, *Scenario) starter{
	GRL: newGRL, Central: newCentral, Formula: newFormula, TokenBucket: newTokenBuckets,
}

func newGRL(w *virtual.World, s *Scenario) starter {
	layout := s.Layout
	layout.Zones = nil
	for _, z := range s.Layout.Zones {
		layout.Zones = append(layout.Zones, virtual.Zone{Name: z.Name})
	}
	fleet := virtual.NewFleet(w, virtual.FleetConfig{Layout: layout, Rules: s.rules(), Services: []string{service}})
	return func(n *virtual.Node) decider {
		limiter := fleet.AddLimiter(n)
		return func(b *schema.Bucket, cost uint64, _ uint32) core.Outcome {
			outcome, _ := limiter.Decide(b, cost)
			return outcome
		}
	}
}
