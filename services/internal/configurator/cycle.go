package configurator

import "errors"

// A cycle works out every service's limits once. It may take several tries, and
// one service's trouble must not repeat the work for all. With no cycle, or one
// that is over, a plan only checks the rollouts.
type cycle struct {
	done map[string]bool
	over bool
	// refusals stay on show until the next cycle, which would meet them again.
	refusals error
}

func (c *cycle) owes(service string) bool { return c != nil && !c.over && !c.done[service] }

// tick returns the services that plan has dealt with, and no earlier try had.
func (c *cycle) tick(plan *Plan) (dealt []ServicePlan) {
	if c.done == nil {
		c.done = map[string]bool{}
	}
	complete := plan.HistoryError == ""
	for _, s := range plan.Services {
		switch {
		case !c.owes(s.Service):
		case s.refusal != nil || s.informed && (s.Applied || len(s.Changes) == 0):
			c.done[s.Service], c.refusals = true, errors.Join(c.refusals, s.refusal)
			dealt = append(dealt, s)
		default:
			complete = false
		}
	}
	c.over = c.over || complete
	return dealt
}
