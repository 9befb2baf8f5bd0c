package configurator

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

const (
	// Traffic this many times what a rule was made for is a surge. So is the time
	// just around it, when it passes through ordinary rates.
	surgeFactor = 1.4
	surgeMargin = 2 * time.Minute
	// A surge that fills more than this share of a soak is the traffic's habit.
	surgeShare = 0.1
	// Harm is an excess of over half a second's worth of the limit, and over
	// leastHarm requests: a lone second at a low rate can be chance.
	harmSeconds = 0.5
	leastHarm   = 3
	// Blame is shared out by the worst few steps, and the worst hit are named.
	blamedSteps = 3
	namedPairs  = 5
)

// A verdict is what some traffic says of a rule. It compares what was offered
// with the rule's own limit, so another rule's drops do not count against it.
type verdict struct {
	// seconds had data, in the place that had most.
	seconds int64
	offered uint64
	// setback is set if ordinary traffic was harmed, worst of all in these steps.
	setback *rulestore.Setback
	worst   []breach
}

// A breach is a step in which a place was over the limit.
type breach struct {
	usage.Point
	place         schema.Place
	limit, excess float64
}

// covers reports whether there was enough traffic to call a trial clean.
func (v *verdict) covers(length time.Duration) bool {
	return v.offered > 0 && 2*time.Duration(v.seconds)*time.Second >= length
}

// judge looks at the steps from a time on. whole means that they are a finished trial.
func (r *rule) judge(places []placePoints, from, now time.Time, whole bool) *verdict {
	v := &verdict{}
	var harmful []breach
	ordinary := r.ordinaryUpTo()
	for _, p := range places {
		var seconds, surging int64
		var over []breach
		var surges []int64
		for _, point := range p.points {
			if point.Time < from.Unix() {
				continue
			}
			seconds, v.offered = seconds+int64(point.Seconds), v.offered+point.Offered
			at := time.Unix(point.PeakTime, 0)
			limit := r.LimitAt(at)
			if point.Peak <= limit || !r.rollbackWouldSpare(at) {
				continue
			}
			// A step's sum and its busiest second each show some excess for certain.
			over = append(over, breach{point, p.place, limit, max(point.Peak-limit, float64(point.Offered)-limit*float64(point.Seconds))})
			if point.Peak > ordinary {
				surges, surging = append(surges, point.Time), surging+int64(point.Seconds)
			}
		}
		if habit := whole && !r.enforced() && float64(surging) > surgeShare*float64(seconds); !habit {
			const margin = int64(surgeMargin / time.Second)
			over = slices.DeleteFunc(over, func(b breach) bool {
				i, _ := slices.BinarySearch(surges, b.Time-margin)
				return i < len(surges) && surges[i] <= b.Time+margin
			})
		}
		v.seconds, harmful = max(v.seconds, seconds), append(harmful, over...)
	}

	excess := 0.0
	for _, b := range harmful {
		excess += b.excess
	}
	slices.SortStableFunc(harmful, func(a, b breach) int { return cmp.Compare(b.Peak-b.limit, a.Peak-a.limit) })
	if len(harmful) > 0 && excess > max(leastHarm, harmSeconds*harmful[0].limit) {
		top := harmful[0]
		v.worst = slices.Clone(harmful[:min(len(harmful), blamedSteps)])
		v.setback = &rulestore.Setback{At: now, Limit: top.limit, Peak: top.Peak, PeakTime: time.Unix(top.PeakTime, 0).UTC(), Excess: uint64(excess)}
	}
	return v
}

// ordinaryUpTo returns the rate above which traffic is a surge. In doubt a soak
// fails, which costs time, and an enforced rule stays, since an attack must not
// be able to switch it off.
func (r *rule) ordinaryUpTo() float64 {
	why, watch := &r.State.Why, r.State.Watch
	need := why.Peak * max(why.Growth, 1) * max(why.Failover, 1) // 0 for a quota
	switch {
	case !r.enforced() && need == 0:
		return math.Inf(1)
	case !r.enforced():
		return surgeFactor * max(need, r.Limit)
	case watch != nil && watch.Good != nil:
		return surgeFactor * max(need, watch.Good.Limit)
	}
	return surgeFactor * need
}

// rollbackWouldSpare reports whether going back would have spared traffic at a time.
func (r *rule) rollbackWouldSpare(at time.Time) bool {
	watch := r.State.Watch
	if watch == nil || watch.Good == nil {
		return watch != nil || !r.enforced()
	}
	good := limits.Setting{Limit: watch.Good.Limit, Schedule: watch.Good.Schedule}
	return good.At(at) > r.LimitAt(at)
}

// shareLosses shares a step's excess among the pairs that offered traffic in it, as
// the rule would shed it, and adds that to losses.
func shareLosses(losses, offered map[names]float64, excess float64, shed schema.Shed) {
	total, byCaller := 0.0, map[string]float64{}
	for pair, n := range offered {
		total, byCaller[pair.caller] = total+n, byCaller[pair.caller]+n
	}
	// Fair shedding cuts every caller down to one level.
	left, level := total-excess, 0.0
	for i, n := range slices.Sorted(maps.Values(byCaller)) {
		if level = left / float64(len(byCaller)-i); n > level {
			break
		}
		left -= n
	}
	for pair, n := range offered {
		share := excess / total
		if shed == schema.ShedFair {
			share = 1 - level/byCaller[pair.caller]
		}
		if n > 0 && share > 0 {
			losses[pair] += n * share
		}
	}
}

// worstHit returns the pairs that lost most, and how many others lost something.
func worstHit(losses map[names]float64) (hurt []rulestore.Hurt, others int) {
	total := 0.0
	for _, loss := range losses {
		total += loss
	}
	for pair, loss := range losses {
		hurt = append(hurt, rulestore.Hurt{Caller: pair.caller, Procedure: pair.procedure, Share: round(loss / total)})
	}
	slices.SortFunc(hurt, func(a, b rulestore.Hurt) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure))
	})
	n := min(len(hurt), namedPairs)
	return hurt[:n], len(hurt) - n
}
