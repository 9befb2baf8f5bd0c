package ruletest

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/schema/yamlfile"
)

// A fate is what becomes of a request. Those that a shadow rule would drop are admitted too.
type fate int

const (
	admitted fate = iota
	dropped
	shadowDropped
)

var fateKeys = [...]string{"admitted", "dropped", "shadow_dropped"}

const (
	// A rate is measured from this long after its requests begin, when the limits'
	// first bursts are spent and the zones have their shares.
	settling = 5 * time.Second
	// A single rate is met within this part of it.
	tolerance = 0.05
)

type expectation struct {
	amounts []amount
	// by is sorted. It is checked if it has a position.
	by         []string
	byPosition string
}

// An amount is a range of counts, or of rates a second.
type amount struct {
	fate           fate
	text, position string
	least, most    float64
	isRate         bool
}

func readExpectation(n yamlfile.Node, s *send) (e expectation) {
	if _, isWord := n.Verbatim(); isWord {
		word, _ := n.Choice(fateKeys[:]...)
		all := amount{fate: fate(slices.Index(fateKeys[:], word)), text: "all", position: n.Position(), least: float64(s.requests), most: float64(s.requests)}
		return expectation{amounts: []amount{all}}
	}
	f, ok := n.Fields(append(fateKeys[:], "by")...)
	for i, key := range fateKeys {
		if text, ok := f.Get(key).Text(); ok {
			a := amount{fate: fate(i), text: text, position: f.Get(key).Position()}
			f.Get(key).Check(a.parse(s))
			e.amounts = append(e.amounts, a)
		}
	}
	if items, ok := f.Get("by").List(); ok {
		e.byPosition = f.Get("by").Position()
		for _, item := range items {
			if name, ok := item.Name(); ok {
				e.by = append(e.by, name)
			}
		}
		slices.Sort(e.by)
		e.by = slices.Compact(e.by)
	}
	if ok && isEmpty(n) {
		n.Problemf("nothing is expected; give admitted, dropped, shadow_dropped or by")
	}
	return e
}

func isEmpty(n yamlfile.Node) bool {
	for range n.Children() {
		return false
	}
	return true
}

var (
	rangeSign = regexp.MustCompile(`(?i)\s*(?:\.\.|\bto\b)\s*`)
	// A number with no unit is a count.
	bareNumber = regexp.MustCompile(`(?i)^[-+\d.,_' e]+$`)
)

func (a *amount) parse(s *send) (err error) {
	switch strings.ToLower(a.text) {
	case "all":
		a.least, a.most = float64(s.requests), float64(s.requests)
		return nil
	case "none":
		return nil
	}
	ends := rangeSign.Split(a.text, 2)
	low, high := ends[0], ends[len(ends)-1]
	if a.least, err = units.ParseRate(low); err == nil {
		a.most, err = units.ParseRate(high)
	}
	a.isRate = !bareNumber.MatchString(high)
	switch {
	case err != nil && bareNumber.MatchString(a.text) && !strings.Contains(a.text, "-"):
		return err
	case err != nil:
		return fmt.Errorf("%.60q is not all, none, a count such as 10, a rate such as 10/s, or a range such as 8..12 or 8/s..12/s", a.text)
	case a.isRate == bareNumber.MatchString(low):
		return fmt.Errorf("give both ends of %.60q a unit, or neither", a.text)
	case a.least > a.most:
		return fmt.Errorf("the range %.60q runs backwards", a.text)
	case !a.isRate && (a.least != math.Trunc(a.least) || a.most != math.Trunc(a.most)):
		return fmt.Errorf("%.60q is not a whole number of requests; a rate has a unit, as in 2.5/s", a.text)
	case a.isRate && s.lasts < 2*settling:
		return fmt.Errorf("a rate is measured on requests that are sent for %v or more; expect a count, or give them rate and for", 2*settling)
	case a.isRate && len(ends) == 1 && a.most > 0:
		slack := max(tolerance*a.most, 1/(s.lasts-settling).Seconds())
		a.least, a.most = a.least-slack, a.most+slack
	}
	return nil
}

func (s *send) judge(t *tally, rules []schema.Rule) (failures []Failure) {
	fail := func(position, format string, args ...any) {
		failures = append(failures, Failure{position, fmt.Sprintf(format, args...), s.details(t, rules)})
	}
	for _, a := range s.expect.amounts {
		got, text := float64(t.all[a.fate]), fmt.Sprint(t.all[a.fate])
		if a.isRate {
			got, text = s.rate(t, a.fate)
		}
		if got < a.least || got > a.most {
			fail(a.position, "%s: want %s, got %s", fateKeys[a.fate], a.text, text)
		}
	}
	if e := s.expect; e.byPosition != "" && !slices.Equal(e.by, t.by) {
		fail(e.byPosition, "by: want %s, got %s", ruleNames(e.by), ruleNames(t.by))
	}
	return failures
}

func (s *send) rate(t *tally, f fate) (perSecond float64, text string) {
	perSecond = float64(t.settled[f]) / (s.lasts - settling).Seconds()
	return perSecond, fmt.Sprint(math.Round(perSecond*100)/100, "/s")
}

func ruleNames(names []string) string { return cmp.Or(strings.Join(names, ", "), "no rule") }

func (s *send) details(t *tally, rules []schema.Rule) []string {
	var fates []string
	for f, key := range fateKeys {
		text := fmt.Sprintf("%s %d", key, t.all[f])
		if t.all[f] > 0 && s.lasts >= 2*settling {
			_, rate := s.rate(t, fate(f))
			text += " (" + rate + ")"
		}
		fates = append(fates, text)
	}
	details := []string{fmt.Sprintf("%d sent as %s to %s in %s: %s, by %s",
		s.requests, s.request.Caller, s.request.Procedure, s.zone, strings.Join(fates, ", "), ruleNames(t.by))}
	for i := range rules {
		r := &rules[i]
		if r.Quota == nil || len(r.Quota.Descriptor) > 0 || !match.MayMeet(r, &s.request) {
			continue
		}
		lacks := func(a schema.Attribute) bool { return s.request.Value(a) == "" }
		matched := r.Quota.Match.Attributes()
		meant := slices.Contains(s.expect.by, r.Name) || !slices.ContainsFunc(matched, lacks)
		needs := slices.Concat(matched, r.Quota.Per)
		if at := slices.IndexFunc(needs, lacks); at >= 0 && meant {
			details = append(details, fmt.Sprintf("the quota %s does not count them, since they have no %s", r.Name, needs[at]))
		}
	}
	return details
}
