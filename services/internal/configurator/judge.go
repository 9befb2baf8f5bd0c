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
	// all is the harm to any traffic, and ordinary leaves surges out. Either may be nil.
	all, ordinary *harm
	// past is set for a rule that is about to leave shadow.
	past *past
}

// A harm is traffic that a limit dropped, or would have.
type harm struct {
	rulestore.Setback
	// worst are the steps, of this length, by which blame is shared out.
	worst []breach
	step  time.Duration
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

// breachOf reports whether a step was over a limit. Its sum and its busiest second
// each show some excess for certain.
func breachOf(point usage.Point, place schema.Place, limit float64) (breach, bool) {
	return breach{point, place, limit, max(point.Peak-limit, float64(point.Offered)-limit*float64(point.Seconds))}, point.Peak > limit
}

func harmful(excess, limit float64) bool { return excess > max(leastHarm, harmSeconds*limit) }

// harmOf returns nil if the breaches are too slight to count.
func harmOf(breaches []breach, step time.Duration, now time.Time) *harm {
	excess := 0.0
	for _, b := range breaches {
		excess += b.excess
	}
	worst := slices.SortedStableFunc(slices.Values(breaches), func(a, b breach) int { return cmp.Compare(b.Peak-b.limit, a.Peak-a.limit) })
	if len(worst) == 0 || !harmful(excess, worst[0].limit) {
		return nil
	}
	top := worst[0]
	return &harm{
		Setback: rulestore.Setback{At: now, Limit: top.limit, Peak: top.Peak, PeakTime: time.Unix(top.PeakTime, 0).UTC(), Excess: uint64(excess)},
		worst:   slices.Clone(worst[:min(len(worst), blamedSteps)]), step: step,
	}
}

// judge looks at the steps from a time on.
func (r *rule) judge(places []placePoints, step time.Duration, from, now time.Time) *verdict {
	v := &verdict{}
	var all, ordinary []breach
	surgeAbove := r.ordinaryUpTo()
	for _, p := range places {
		var seconds int64
		var over []breach
		var surges []int64
		for _, point := range p.points {
			if point.Time < from.Unix() {
				continue
			}
			seconds, v.offered = seconds+int64(point.Seconds), v.offered+point.Offered
			at := time.Unix(point.PeakTime, 0)
			b, breached := breachOf(point, p.place, r.LimitAt(at))
			if !breached || !r.rollbackWouldSpare(at) {
				continue
			}
			over = append(over, b)
			if point.Peak > surgeAbove {
				surges = append(surges, point.Time)
			}
		}
		v.seconds, all = max(v.seconds, seconds), append(all, over...)
		const margin = int64(surgeMargin / time.Second)
		ordinary = append(ordinary, slices.DeleteFunc(over, func(b breach) bool {
			i, _ := slices.BinarySearch(surges, b.Time-margin)
			return i < len(surges) && surges[i] <= b.Time+margin
		})...)
	}
	v.all, v.ordinary = harmOf(all, step, now), harmOf(ordinary, step, now)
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
