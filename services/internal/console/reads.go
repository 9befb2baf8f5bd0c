package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

const maxRows = 100

// A top is the start of a list that may be long.
type top[R any] struct {
	Rows    []R `json:"rows"`
	Omitted int `json:"omitted"`
}

func topOf[R any](rows []R) top[R] {
	n := min(len(rows), maxRows)
	return top[R]{append([]R{}, rows[:n]...), len(rows) - n}
}

type servicesPage struct {
	frame
	Services []service `json:"services"`
}

func (c *Console) readServices(*http.Request) (servicesPage, error) {
	f, services := c.look()
	return servicesPage{f, append([]service{}, services...)}, nil
}

type servicePage struct {
	frame
	Service    service           `json:"service"`
	Rules      []rule            `json:"rules"`
	Zones      []zone            `json:"zones"`
	Limited    top[live.Limited] `json:"limited"`
	Callers    top[flow]         `json:"callers"`
	Procedures top[flow]         `json:"procedures"`
	// Charted is the rule that was asked for, if it exists, or else the tightest if none was.
	Charted string `json:"charted,omitempty"`
	// Missing means that the name has no traffic, rules or history.
	Missing      bool `json:"missing,omitempty"`
	RulesUnknown bool `json:"rules_unknown,omitempty"`
}

// Ages are in seconds.
type zone struct {
	Zone    schema.Zone `json:"zone"`
	Clients int         `json:"clients"`
	traffic
	TotalsAge   *float64 `json:"totals_age,omitempty"`
	RatiosAge   *float64 `json:"ratios_age,omitempty"`
	Stale       bool     `json:"stale,omitempty"`
	FailingOpen bool     `json:"failing_open,omitempty"`
}

// A flow is one caller's traffic, or one procedure's.
type flow struct {
	flowKey
	traffic
}

type flowKey struct {
	Caller    string `json:"caller,omitempty"`
	Procedure string `json:"procedure,omitempty"`
}

type flows map[flowKey]flow

func (fs flows) add(key flowKey, t live.Traffic) { fs[key] = flow{key, fs[key].plus(t)} }

func (fs flows) heaviest() top[flow] {
	return topOf(slices.SortedFunc(maps.Values(fs), func(a, b flow) int {
		return cmp.Or(cmp.Compare(b.Offered, a.Offered), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure))
	}))
}

func (c *Console) readService(r *http.Request) (servicePage, error) {
	name, err := serviceOf(r)
	if err != nil {
		return servicePage{}, err
	}
	doc, known := c.document(r.Context(), name)
	f, _ := c.look()
	heard := c.view.Service(name)
	page := servicePage{frame: f, Service: describe(heard, doc, f.Now), Zones: []zone{}, RulesUnknown: !known}
	page.Rules = page.Service.rules
	if asked := r.FormValue("rule"); page.Service.find(asked) != nil {
		page.Charted = asked
	} else if asked == "" && len(page.Rules) > 0 {
		page.Charted = page.Rules[0].Name
	}
	if page.Service.Silent && !f.Deaf {
		kept, _ := c.remembered(r.Context(), name) // The chart says why history fails.
		if kept != nil {
			page.Service.LastHeard = kept.Latest
		}
		page.Missing = kept == nil && known && len(page.Rules) == 0
	}
	page.breakDown(heard.Zones)
	page.Limited = topOf(page.Service.limited)
	for i := range page.Limited.Rows {
		// A row's button throttles the caller by the name that rules know.
		row := &page.Limited.Rows[i]
		row.Caller = wire.ParseKey(row.Caller, row.Procedure).Caller
	}
	return page, nil
}

func serviceOf(r *http.Request) (string, error) {
	name := r.FormValue("service")
	if err := (&schema.RuleSet{Service: name}).Validate(); err != nil {
		return "", refusal{http.StatusBadRequest, err}
	}
	return name, nil
}

func (p *servicePage) breakDown(zones []live.Zone) {
	seconds := func(age time.Duration) *float64 {
		if age == live.Never {
			return nil
		}
		return new(age.Seconds())
	}
	callers, procedures := flows{}, flows{}
	for _, z := range zones {
		p.Zones = append(p.Zones, zone{z.Name, z.Clients, traffic{}.plus(z.Traffic), seconds(z.TotalsAge), seconds(z.RatiosAge), stale(z), failingOpen(z)})
		for _, b := range z.Buckets {
			if b.Rate == 0 {
				continue
			}
			if b.Kind.AddsTo(true, false) {
				callers.add(flowKey{Caller: b.Caller}, b.Traffic)
			}
			if b.Kind.AddsTo(false, true) {
				procedures.add(flowKey{Procedure: b.Procedure}, b.Traffic)
			}
		}
	}
	p.Callers, p.Procedures = callers.heaviest(), procedures.heaviest()
}

type shadowPage struct {
	frame
	Rules     top[rule] `json:"rules"`
	Dropping  int       `json:"dropping"`
	Waiting   int       `json:"waiting"`
	WouldDrop float32   `json:"would_drop"`
}

func (c *Console) readShadow(*http.Request) (shadowPage, error) {
	f, services := c.look()
	page := shadowPage{frame: f}
	var rules []rule
	for _, s := range services {
		for _, l := range s.limited {
			if l.Shadow {
				page.WouldDrop += float32(l.Ratio * l.Offered)
			}
		}
		for _, r := range s.rules {
			if r.Mode != schema.ModeShadow && len(r.EnforceIn) == 0 {
				continue
			}
			rules = append(rules, r)
			if r.WouldDrop > 0 {
				page.Dropping++
			}
			if r.Stage == rulestore.StageWaiting {
				page.Waiting++
			}
		}
	}
	slices.SortStableFunc(rules, func(a, b rule) int {
		return cmp.Or(cmp.Compare(b.WouldDrop, a.WouldDrop), cmp.Compare(b.Pressure, a.Pressure))
	})
	page.Rules = topOf(rules)
	return page, nil
}
