package status

import (
	"slices"
	"time"
)

// MaxSkew is how far apart two hosts' clocks may be. It is well above the time
// that an answer or a report takes.
const MaxSkew = 10 * time.Second

// diagnoseClocks goes by the roles' median, since the surveyor may be anybody's laptop.
func (o *observations) diagnoseClocks(s *Status) {
	roles := slices.DeleteFunc(slices.Clone(o.roles), func(r Role) bool { return r.Clock.IsZero() })
	slices.SortStableFunc(roles, func(a, b Role) int { return a.Clock.Compare(b.Clock) })
	for _, r := range roles {
		if skew := r.Clock.Sub(roles[len(roles)/2].Clock); skew.Abs() > MaxSkew {
			s.problem(wrongClock, "the clock of %s is %v from the other roles'", who(r.Name, r.Place, r.Host), In(skew.Abs()))
		}
	}
}
