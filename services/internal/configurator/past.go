package configurator

import (
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
)

// A past is what a rule's whole window says of its limit. A short soak can miss
// a job, and so can imported means, which flatten its bursts.
type past struct {
	unread, imported bool
	// harm is what the limit would have dropped, or nil.
	harm *harm
	// clean is how long real seconds have been seen since the last harmful step, in
	// the place that had most. soaked is the part of that within the soak.
	clean, soaked time.Duration
}

// review takes the window in steps of limits.Step.
func (r *rule) review(places []placePoints, now time.Time) *past {
	var breaches []breach
	var lastHarm int64
	seen := &past{}
	for _, p := range places {
		for _, point := range p.points {
			seen.imported = seen.imported || point.PeakIsMean
			if b, over := breachOf(point, p.place, r.LimitAt(time.Unix(point.PeakTime, 0))); over && harmful(b.excess, b.limit) {
				breaches, lastHarm = append(breaches, b), max(lastHarm, point.Time)
			}
		}
	}
	seen.harm = harmOf(breaches, limits.Step, now)
	for _, p := range places {
		var clean, soaked time.Duration
		counted := false // an idle step has no peak to tell by, and is like the one before
		for _, point := range p.points {
			if point.Offered > 0 {
				counted = !point.PeakIsMean
			}
			if !counted || point.Time <= lastHarm {
				continue
			}
			length := time.Duration(point.Seconds) * time.Second
			clean += length
			if point.Time >= r.State.Since.Unix() {
				soaked += length
			}
		}
		seen.clean, seen.soaked = max(seen.clean, clean), max(seen.soaked, soaked)
	}
	return seen
}

// doubt returns why a rule that has passed its soak must stay in it, or "". A
// person who approves a rule is shown the doubt instead.
func (r *rule) doubt(v *verdict) string {
	const lead = "kept in shadow until approved by name, or until "
	t, _ := r.trial()
	switch {
	case v.past == nil:
	case v.past.unread:
		return "kept soaking while history cannot be read"
	case r.policy.Rollout.Approval:
	case v.past.imported && v.past.clean < day:
		return lead + "a day of real seconds has stayed under the limit, since imported means hide bursts"
	case t.length == 0 && v.past.harm != nil && v.past.soaked < day:
		return lead + "it has soaked cleanly for a day, since it would have dropped past traffic"
	}
	return ""
}
