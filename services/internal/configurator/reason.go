package configurator

import (
	"fmt"
	"math"
	"slices"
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
	forJob:           "raised for a recurring job",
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
	if s := r.State.Setback; s != nil && r.enforced() && !r.raisedForJob() {
		fmt.Fprintf(&b, "; rolled back from %s/s at %s", number(s.Limit), stamp(s.At))
	}
	if r.leftOut != "" {
		b.WriteString(leftOutLead + r.leftOut)
	}
	return b.String() + "."
}

func (r *rule) trouble() string {
	var setback, imported string
	if s := r.State.Setback; s != nil {
		setback = r.setbackSentence(s)
	}
	if !r.enforced() && r.State.Why.PeakIsMean {
		imported = "The limit comes from imported means, which hide bursts. Only a day of real seconds under it shows that it spares an hourly or daily job."
	}
	return sentences(setback, imported)
}

// setbackSentence says what went wrong, to whom, and what happens next.
func (r *rule) setbackSentence(s *rulestore.Setback) string {
	const accept = "; approve the rule by name to accept such drops."
	var next string
	switch since := r.State.Since; {
	case r.warned():
		next = "Approving the rule accepts such drops."
	case r.raisedForJob():
		next = "It recurs by the clock, as a job does, so the limit was raised at " + stamp(s.At) +
			"; to drop it, give the policy a ceiling and approve the rule by name."
	case r.enforced():
		next = "It returned to its last good limit at " + stamp(s.At) + accept
	case s.Rollback && since.After(s.At):
		next = "It returned to shadow at " + stamp(s.At) + ", and its soak of at least a day started over at " + stamp(since) + accept
	case s.Rollback:
		next = "It returned to shadow at " + stamp(s.At) + ", to soak for at least a day" + accept
	default:
		next = "The soak started over at " + stamp(s.At) + accept
	}
	return sentences(harmSentence(s), next)
}

func harmSentence(s *rulestore.Setback) string {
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
	verb := "would have dropped"
	if s.Rollback {
		verb = "dropped"
	}
	return fmt.Sprintf("Traffic reached %s/s at %s, and the limit of %s/s %s at least %d requests%s.",
		number(s.Peak), stamp(s.PeakTime), number(s.Limit), verb, s.Excess, whose)
}

// surgeAside names the surge, if any, that an enforced rule's trial left out.
func surgeAside(h *harm) string {
	if h == nil {
		return ""
	}
	return fmt.Sprintf(" (a surge of %s/s at %s was left out)", number(h.Peak), stamp(h.PeakTime))
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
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
