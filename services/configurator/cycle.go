package configurator

// A cycle works out every service's limits once. It may take several tries, and
// one service's trouble must not repeat the work for all. With no cycle, a plan
// only checks the rollouts.
type cycle struct{ done map[string]bool }

func (c *cycle) owes(service string) bool { return c != nil && !c.done[service] }

// tick marks the services that plan has dealt with. plan may be nil.
func (c *cycle) tick(plan *Plan) {
	if c == nil || plan == nil {
		return
	}
	if c.done == nil {
		c.done = map[string]bool{}
	}
	for _, s := range plan.Services {
		if s.informed && (s.Applied || len(s.Changes) == 0) {
			c.done[s.Service] = true
		}
	}
}
