package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

const (
	usualRange = time.Hour
	maxPoints  = 1200
	day        = 24 * time.Hour
)

// Each step holds whole rows, at each resolution of history that it is not finer than.
var steps = []time.Duration{time.Second, 5 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day}

type historyPage struct {
	frame
	// From and To are what every figure covers: whole steps of the chart.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Missing names a service or a rule that does not exist, and Failure says why
	// history cannot be read. With either there are no figures.
	Missing string `json:"missing,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Kept is when history has the service, if it has none of the traffic asked for.
	Kept *usage.Service `json:"kept,omitempty"`

	Rules    []string     `json:"rules"`
	Versions top[version] `json:"versions"` // newest first
	plot
	Total      share      `json:"total"`
	Callers    top[share] `json:"callers"`
	Procedures top[share] `json:"procedures"`
	Zones      top[share] `json:"zones"`
	Drops      wire.Drops `json:"drops"`
}

// A share is the requests of one caller, procedure or zone.
type share struct {
	Name          string     `json:"name"`
	Offered       uint64     `json:"offered"`
	Admitted      uint64     `json:"admitted"`
	Dropped       uint64     `json:"dropped"`
	ShadowDropped uint64     `json:"shadow_dropped"`
	Drops         wire.Drops `json:"drops,omitempty"`
}

// A version is a rule as it stood. Its limit is the lowest in the range, and Highest
// differs from that under a schedule.
type version struct {
	rule
	Highest float64   `json:"highest"`
	Until   time.Time `json:"until,omitzero"`
	Ended   bool      `json:"ended,omitempty"`
}

// A question is a selection, and the times between which it is asked about.
type question struct {
	selection
	ruleName string
	from, to time.Time
}

func (c *Console) questionOf(r *http.Request, now time.Time) (q question, err error) {
	if q.Service, err = serviceOf(r); err != nil {
		return q, err
	}
	q.Caller, q.Procedure, q.ruleName = r.FormValue("caller"), r.FormValue("procedure"), r.FormValue("rule")
	if text := r.FormValue("zone"); text != "" {
		zone, err := schema.ParseZone(text)
		if err != nil {
			return q, refusal{http.StatusBadRequest, err}
		}
		q.Place = schema.Place(zone)
	}
	now = lastCounted(now)
	from, to := strings.TrimSpace(r.FormValue("from")), strings.TrimSpace(r.FormValue("to"))
	if q.to, err = units.ParseMoment(cmp.Or(to, "now"), now); err != nil {
		return q, refusal{http.StatusBadRequest, fmt.Errorf("the range's end: %w", err)}
	}
	if from+to == "" && len(c.view.Service(q.Service).Zones) == 0 {
		// A service that has gone quiet opens at its last traffic.
		if kept, _ := c.remembered(r.Context(), q.Service); kept != nil && now.Sub(kept.Latest) > usualRange {
			q.to = kept.Latest.Add(time.Second)
		}
	}
	if q.from = q.to.Add(-usualRange); from != "" {
		if q.from, err = units.ParseMoment(from, now); err != nil {
			return q, refusal{http.StatusBadRequest, fmt.Errorf("the range's start: %w", err)}
		}
	}
	switch {
	case !q.from.Before(q.to):
		err = errors.New("the range must start before it ends")
	case q.from.Unix() < 0 || q.to.Sub(q.from) > maxPoints*slices.Max(steps):
		err = errors.New("the range is too long; choose at most 20 years, from 1970 on")
	default:
		// Widening would take in seconds that only some zones have reported, which show in a short step.
		if step := q.query(0).Step; q.to.Equal(now) && step < time.Minute {
			q.to = now.Truncate(step)
		}
		return q, nil
	}
	return q, refusal{http.StatusBadRequest, err}
}

// query widens the range to whole steps of at least this length.
func (q question) query(least time.Duration) usage.Query {
	i := slices.IndexFunc(steps[:len(steps)-1], func(step time.Duration) bool { return step >= least && q.to.Sub(q.from) <= maxPoints*step })
	whole := usage.Query{From: q.from, To: q.to, Step: steps[(i+len(steps))%len(steps)]}
	from, to := whole.Bounds()
	whole.From, whole.To = time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
	return whole
}

func (c *Console) readHistory(r *http.Request) (historyPage, error) {
	f, _ := c.look()
	ctx, page := r.Context(), historyPage{frame: f}
	q, err := c.questionOf(r, f.Now)
	if err != nil {
		return page, err
	}
	doc, _ := c.document(ctx, q.Service)
	page.From, page.To = q.from.UTC(), q.to.UTC()
	versions, err := c.lookBack(ctx, &page, q, doc)
	if err != nil {
		// The journal's limits and their reasons are still worth showing.
		page = historyPage{frame: f, From: page.From, To: page.To, Failure: err.Error()}
		versions = slices.DeleteFunc(doc.Versions(), func(v rulestore.Version) bool {
			return !v.Changed.Before(q.to) || !v.Until.IsZero() && !v.Until.After(q.from)
		})
	}
	names := map[string]bool{}
	for _, e := range doc.Current(f.Now).Rules {
		names[e.Name] = true
	}
	var rows []version
	for _, v := range slices.Backward(versions) {
		names[v.Name] = true
		rows = append(rows, page.versionOf(q.Service, v))
	}
	page.Rules, page.Versions = slices.AppendSeq([]string{}, maps.Keys(names)), topOf(rows)
	return page, nil
}

// lookBack fills in the page's figures, and returns the rules that its traffic met.
func (c *Console) lookBack(ctx context.Context, page *historyPage, q question, doc rulestore.Document) ([]rulestore.Version, error) {
	if q.ruleName != "" {
		var err error
		if q.rule, err = c.ruleThen(ctx, q, doc); err != nil {
			return nil, err
		} else if q.rule == nil {
			page.Missing = "rule"
			return nil, nil
		}
	}
	// An overflow bucket is no name that a request can have.
	exact := func(name string) string {
		if wire.IsOverflow(name) {
			return ""
		}
		return name
	}
	var past ruleops.Past
	for query := q.query(0); ; query = q.query(page.stored) {
		var err error
		past, err = ruleops.LookBack(ctx, c.history, ruleops.Question{
			Service: q.Service, From: query.From, To: query.To, Caller: exact(q.Caller), Procedure: exact(q.Procedure),
		})
		if err != nil {
			return nil, err
		}
		query.From, query.To = past.From, past.To
		drawn, err := plots(ctx, c.history, query, past.Rules, q.selection)
		if err != nil {
			return nil, err
		}
		page.plot = drawn[0]
		if q.query(page.stored).Step <= query.Step {
			break
		}
	}
	page.From, page.To = past.From, past.To
	if gap := past.Gap(); gap != "" {
		page.Notes = append(page.Notes, gap)
	}
	if q.rule != nil {
		page.lookAhead(q.limits(past.Rules), page.Now)
	}
	past.Traffic = slices.DeleteFunc(past.Traffic, func(r usage.Row) bool { return !q.holds(r) })
	page.breakDown(past)
	if len(past.Traffic) == 0 {
		var err error
		page.Kept, err = c.remembered(ctx, q.Service)
		if err == nil && page.Kept == nil && len(doc.Rules) == 0 && len(c.view.Service(q.Service).Zones) == 0 {
			page.Missing = "service"
		}
	}
	return slices.DeleteFunc(past.Rules, func(v rulestore.Version) bool {
		return q.rule != nil && v.Name != q.ruleName && !slices.ContainsFunc(past.Traffic, func(r usage.Row) bool { return v.Matches(r.Caller, r.Procedure) })
	}), nil
}

// ruleThen returns the rule's last version before the range's end, or else its first, or nil.
func (c *Console) ruleThen(ctx context.Context, q question, doc rulestore.Document) (found *schema.Rule, _ error) {
	versions, err := c.history.Rules(ctx, q.Service, time.Time{}, time.Time{})
	for _, v := range slices.Concat(versions, doc.Versions()) {
		if v.Name == q.ruleName && found == nil {
			found = &v.Rule
		}
	}
	for _, v := range versions {
		if v.Name == q.ruleName && v.Changed.Before(q.to) {
			found = &v.Rule
		}
	}
	return found, err
}

func (p *historyPage) breakDown(past ruleops.Past) {
	by := func(name func(usage.Row) string) (shares []share) {
		for _, r := range past.By(name) {
			shares = append(shares, share{name(r), r.Offered, r.Admitted(), r.Dropped, r.ShadowDropped, r.Drops()})
		}
		return shares
	}
	p.Callers = topOf(by(func(r usage.Row) string { return r.Caller }))
	p.Procedures = topOf(by(func(r usage.Row) string { return r.Procedure }))
	p.Zones = topOf(by(func(r usage.Row) string { return string(r.Zone) }))
	for _, all := range by(func(usage.Row) string { return "" }) {
		p.Total = all
	}
	p.Drops = append(wire.Drops{}, p.Total.Drops...)
	slices.SortStableFunc(p.Drops, func(a, b wire.Drop) int {
		return cmp.Or(cmp.Compare(b.Dropped, a.Dropped), cmp.Compare(b.ShadowDropped, a.ShadowDropped))
	})
}

func (p *historyPage) versionOf(service string, v rulestore.Version) version {
	from, to := slices.MaxFunc([]time.Time{p.From, v.Changed}, time.Time.Compare), p.To
	if !v.Until.IsZero() && v.Until.Before(to) {
		to = v.Until
	}
	row := version{rule: newRule(service, v.Entry, from), Until: v.Until, Ended: !v.Until.IsZero() && !v.Until.After(p.Now)}
	row.Highest, row.Stage = row.Limit, ""
	for at := from; v.Schedule != nil && at.Before(to); at = at.Add(max(time.Second, to.Sub(from)/maxPoints)) {
		row.Limit, row.Highest = min(row.Limit, v.LimitAt(at)), max(row.Highest, v.LimitAt(at))
	}
	return row
}
