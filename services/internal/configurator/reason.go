package configurator

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/streams/rulestore"
)

// explain returns the reason for a decision. failover is from withFailover.
func explain(p *policy.Policy, d limits.Decision, failover map[int64]float64) rulestore.Why {
	why := rulestore.Why{Policy: p.Name, Kind: p.Limits.Kind, Bound: string(d.Bound)}
	if !p.Limits.NeedsHistory() {
		return why
	}
	why.WindowDays, why.Headroom = round(float64(p.Limits.Window)/float64(day)), p.Limits.Headroom
	why.Peak, why.PeakTime, why.PeakIsMean, why.Growth = round(d.Basis.Peak), d.Basis.PeakTime, d.Basis.PeakIsMean, round(d.Basis.Growth)
	if factor := failover[d.Basis.PeakTime.Unix()]; factor > 1 {
		why.Peak, why.Failover = round(d.Basis.Peak/factor), round(factor)
	}
	return why
}

var boundWords = map[limits.Bound]string{
	limits.AtFloor:   "raised to the floor",
	limits.AtCeiling: "cut to the ceiling",
	limits.Falling:   "falling towards that in daily steps",
	limits.Held:      "held from falling to that",
}

// sentence says why the rule has its number.
func (r *rule) sentence() string {
	why := &r.State.Why
	var b strings.Builder
	fmt.Fprintf(&b, "Policy %s", why.Policy)
	if why.Kind != why.Policy {
		fmt.Fprintf(&b, " (%s)", why.Kind)
	}
	if why.WindowDays == 0 {
		fmt.Fprintf(&b, ": a quota of %s/s", number(r.Limit))
	} else {
		b.WriteString(": ")
		if r.Schedule != nil {
			b.WriteString("a schedule from the weekly shape and ")
		}
		fmt.Fprintf(&b, "the %s-day peak of %s/s at %s", number(why.WindowDays), number(why.Peak), stamp(why.PeakTime))
		if why.PeakIsMean {
			b.WriteString(" (an imported mean)")
		}
		if why.Growth > 1 {
			fmt.Fprintf(&b, ", times %s for growth", number(why.Growth))
		}
		if why.Failover > 1 {
			fmt.Fprintf(&b, ", times %s for a failover", number(why.Failover))
		}
		fmt.Fprintf(&b, ", plus %s%% headroom", number(100*why.Headroom))
	}
	if words, bound := boundWords[limits.Bound(why.Bound)]; bound {
		b.WriteString(", " + words)
	}
	if s := r.State.Setback; s != nil && r.enforced() {
		fmt.Fprintf(&b, "; rolled back from %s/s at %s", number(s.Limit), stamp(s.At))
	}
	return b.String() + "."
}

// setbackSentence says what went wrong, to whom, and what happens next.
func (r *rule) setbackSentence() string {
	s := r.State.Setback
	if s == nil {
		return ""
	}
	var hurt []string
	for _, h := range s.Hurt {
		hurt = append(hurt, fmt.Sprintf("%q on %q (%.0f%%)", h.Caller, h.Procedure, 100*h.Share))
	}
	if s.Others > 0 {
		hurt = append(hurt, fmt.Sprintf("%d more", s.Others))
	}
	whose := ""
	if len(hurt) > 0 {
		whose = ", from " + strings.Join(hurt, ", ")
	}
	verb, next := "would have dropped", "The soak started over at "+stamp(s.At)
	switch {
	case r.enforced():
		verb, next = "dropped", "It returned to its last good limit at "+stamp(s.At)
	case s.Rollback:
		verb, next = "dropped", "It returned to shadow at "+stamp(s.At)+", to soak for at least a day"
	}
	return fmt.Sprintf("Ordinary traffic reached %s/s at %s, and the limit of %s/s %s at least %d requests%s. %s; approve the rule by name to accept such drops.",
		number(s.Peak), stamp(s.PeakTime), number(s.Limit), verb, s.Excess, whose, next)
}

func (r *rule) where() string {
	if len(r.EnforceIn) == 0 {
		return "everywhere"
	}
	var regions []string
	for _, region := range r.EnforceIn {
		regions = append(regions, string(region))
	}
	return "in " + strings.Join(regions, ", ")
}

func round(x float64) float64 { return math.Round(x*1000) / 1000 }

func number(x float64) string { return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64) }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
