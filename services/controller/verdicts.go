package controller

import (
	"math"

	"github.com/grl/grl/schema"
)

// A verdict is what all the rules together do to a cohort.
type verdict struct {
	drop, shadowDrop float64
	rule, shadowRule *rule
	// largest is the share that rule drops, while the verdict is being reached.
	largest float64
}

func (v *verdict) drops() bool { return v.drop > 0 || v.shadowDrop > 0 }

// judge sets the verdict of every cohort. It reports whether the patterns are
// rough: a verdict rests on a group that is not cut, which no probe tells apart.
func (s *service) judge() (rough bool) {
	if len(s.probes.keys) == 0 {
		return false // no rule is cutting
	}
	for c := range s.cohorts {
		c.verdict, c.pass = verdict{}, 1
	}
	for _, r := range s.rules {
		if !r.cutting {
			continue
		}
		for _, m := range r.members {
			if m.enforced {
				m.cohort.take(r, m.group.pass)
			}
		}
	}
	for i, r := range s.rules {
		if !r.cutting || !r.partlyShadow() {
			continue
		}
		for c := range s.cohorts {
			c.pass = 1
		}
		rough = switchOn(s.rules, i) || rough
		for c := range s.cohorts {
			if more := 1 - c.drop - c.pass; more > c.shadowDrop {
				c.shadowDrop, c.shadowRule = more, r
			}
		}
	}
	for c := range s.cohorts {
		c.finish()
	}
	return rough
}

func (s *service) cohorts(yield func(*cohort) bool) {
	for _, z := range s.zones {
		for _, c := range z.cohorts {
			if !yield(c) {
				return
			}
		}
	}
}

func (c *cohort) take(r *rule, pass float64) {
	dropped := c.pass * (1 - pass)
	if dropped > c.largest {
		c.largest, c.rule = dropped, r
	}
	c.pass *= pass
	c.drop = 1 - c.pass
}

// finish leaves only what a client is told, so that verdicts can be compared.
func (v *verdict) finish() {
	v.drop, v.shadowDrop, v.largest = round(v.drop), round(v.shadowDrop), 0
	if v.shadowDrop == 0 {
		v.shadowRule = nil
	}
	if v.drop == 0 {
		v.rule = v.shadowRule
	}
}

// round keeps the JSON short. Nine places still hold a limit of 1 to within 1%
// against ten million a second.
func round(share float64) float64 { return math.RoundToEven(share*1e9) / 1e9 }

// switchOn leaves in each cohort's pass what would get through if rules[i] were
// enforced. The broader rules then see less and ease off, and what they let by
// can push a still broader one over its limit, which it reports.
func switchOn(rules []*rule, i int) (newCut bool) {
	eased := false
	for j, r := range rules {
		if r.Mode == schema.ModeShadow && j != i || !r.cutting && !eased {
			continue
		}
		if j > i {
			newCut, eased = r.suppose() || newCut, true
		}
		for _, m := range r.members {
			switch {
			case j > i && m.enforced:
				m.cohort.pass *= m.group.supposedPass
			case j == i || m.enforced:
				m.cohort.pass *= m.group.pass
			}
		}
	}
	return newCut
}

func (r *rule) suppose() (newCut bool) {
	for _, b := range r.budgets {
		for g := range b.groups {
			g.supposedRate = 0
		}
	}
	for _, m := range r.members {
		m.group.supposedRate += m.cohort.rate * m.cohort.pass
	}
	for _, b := range r.budgets {
		newCut = b.suppose(r.limit) || newCut
	}
	return newCut
}
