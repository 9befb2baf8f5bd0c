package configurator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
)

const (
	// leftOutLead opens the last sentence of a reason. The list is kept nowhere
	// else, because rulestore.State can take no new field.
	leftOutLead = ". Left out as a surge, and over the limit: "
	namedSurges = 3
)

func leftOutIn(reason string) string {
	_, list, _ := strings.Cut(reason, leftOutLead)
	return strings.TrimSuffix(list, ".")
}

// listSurges names the largest traffic that a decision left out, and that its limit
// would drop if it came again. failover is from withFailover.
func listSurges(d limits.Decision, failover map[int64]float64, now time.Time) string {
	var surges []usage.Point // the busiest step of each
	var end int64
	for _, point := range d.LeftOut {
		point.Peak /= max(failover[point.PeakTime], 1)
		if point.Peak <= d.Setting.At(nextSameTime(point.PeakTime, now)) {
			continue
		}
		if point.Time > end {
			surges = append(surges, point)
		} else if last := &surges[len(surges)-1]; point.Peak > last.Peak {
			*last = point
		}
		end = point.Time + max(int64(point.Seconds), int64(limits.Step/time.Second))
	}
	slices.SortStableFunc(surges, func(a, b usage.Point) int { return cmp.Compare(b.Peak, a.Peak) })
	var named []string
	for _, s := range surges[:min(len(surges), namedSurges)] {
		named = append(named, fmt.Sprintf("%s/s at %s", number(s.Peak), stamp(time.Unix(s.PeakTime, 0))))
	}
	if len(surges) > namedSurges {
		named = append(named, "and others")
	}
	return strings.Join(named, ", ")
}

// nextSameTime returns when a past second's time of day next comes. A schedule
// says nothing of the past.
func nextSameTime(second int64, now time.Time) time.Time {
	at := time.Unix(second, 0)
	return at.Add(now.Sub(at).Truncate(day) + day)
}

// restate writes a new list of surges into the reason of a rule that may yet be
// approved. An enforced rule's waits for its next change.
func (r *rule) restate() {
	if r.leftOut != leftOutIn(r.Reason) && !r.enforced() {
		r.recordChange(Update, r.sentence())
	}
}

// noteSurges names what was left out for each rule whose changes do not say so.
func (p *planner) noteSurges() {
	for _, name := range slices.Sorted(maps.Keys(p.rules)) {
		r := p.rules[name]
		said := slices.ContainsFunc(r.changes, func(c Change) bool { return leftOutIn(c.Reason) != "" })
		if r.State != nil && r.leftOut != "" && !said {
			p.Notes = append(p.Notes, fmt.Sprintf("left out as a surge, and over the limit of %s: %s", name, r.leftOut))
		}
	}
}
