package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

const (
	maxHours = 24 * 7 * 8
	// wholeService asks for all traffic in place of a rule's.
	wholeService = "*"
)

type historyPage struct {
	Rules   []string `json:"rules"`
	Charted *rule    `json:"charted,omitempty"`
	// Changes is newest first.
	Changes []rule   `json:"changes"`
	Step    int64    `json:"step"`
	Points  []point  `json:"points"`
	Notes   []string `json:"notes"`
	// The rest is over the whole range.
	Offered       uint64  `json:"offered"`
	Dropped       uint64  `json:"dropped"`
	ShadowDropped uint64  `json:"shadow_dropped"`
	Peak          float32 `json:"peak"`
}

func (c *Console) readHistory(r *http.Request) (historyPage, error) {
	page := historyPage{Rules: []string{}, Changes: []rule{}, Notes: []string{}}
	name, err := serviceOf(r)
	if err != nil {
		return page, err
	}
	hours, err := strconv.Atoi(r.FormValue("hours"))
	if err != nil || hours < 1 || hours > maxHours {
		return page, refusal{http.StatusBadRequest, errors.New("hours is a whole number from 1 to " + strconv.Itoa(maxHours))}
	}
	doc, now := c.document(r.Context(), name), time.Now()
	s := describe(c.view.Service(name), doc, now)
	for _, rule := range s.rules {
		page.Rules = append(page.Rules, rule.Name)
	}
	slices.Sort(page.Rules)
	if asked := r.FormValue("rule"); asked != wholeService {
		page.Charted = s.choose(asked)
	}
	var versions []rulestore.Entry // of the charted rule
	for _, e := range versionsOf(doc) {
		charted := page.Charted != nil && e.Name == page.Charted.Name
		if charted {
			versions = append(versions, e)
		}
		if (charted || page.Charted == nil) && len(page.Changes) < maxRows {
			page.Changes = append(page.Changes, newRule(name, e, now))
		}
	}

	q := usage.Query{Series: []usage.Series{{Service: name}}, From: now.Add(-time.Duration(hours) * time.Hour), To: now, Step: stepFor(hours)}
	if len(versions) > 0 {
		q.Series, err = c.seriesOf(r.Context(), q, &versions[0].Rule)
	}
	if err == nil {
		err = page.plot(r.Context(), c.history, q)
	}
	if err != nil {
		// The limits and their reasons are still worth showing.
		page.Notes = append(page.Notes, "Past traffic cannot be read: "+err.Error()+".")
	}
	page.Step = int64(q.Step / time.Second)
	page.drawLimits(versions)
	return page, nil
}

func stepFor(hours int) time.Duration {
	switch {
	case hours <= 6:
		return time.Minute
	case hours <= 48:
		return 10 * time.Minute
	}
	return time.Hour
}

// versionsOf returns what the store remembers of each rule, newest first. A
// version that was removed expires then.
func versionsOf(doc rulestore.Document) []rulestore.Entry {
	versions := slices.Clone(doc.Rules)
	current, removed := map[string]time.Time{}, map[string]time.Time{}
	for _, e := range doc.Rules {
		current[e.Name] = e.Changed
	}
	for _, record := range slices.Backward(doc.Journal.Records) {
		for _, edit := range record.Edits {
			if edit.After == nil {
				removed[edit.Name] = record.At
			} else if !current[edit.Name].Equal(record.At) {
				e := rulestore.Entry{Rule: *edit.After, Source: record.Source, Changed: record.At, Author: record.Author, Reason: record.Reason}
				if at, ok := removed[edit.Name]; ok && !e.Expired(at) {
					e.Expires = at
				}
				versions = append(versions, e)
			}
		}
	}
	slices.SortStableFunc(versions, func(a, b rulestore.Entry) int { return b.Changed.Compare(a.Changed) })
	return versions
}

// seriesOf returns series that add up to what a rule matches.
func (c *Console) seriesOf(ctx context.Context, q usage.Query, r *schema.Rule) ([]usage.Series, error) {
	byCaller, byProcedure := len(r.Callers) > 0, len(r.Procedures) > 0
	for _, e := range r.Except {
		byCaller, byProcedure = byCaller || len(e.Callers) > 0, byProcedure || len(e.Procedures) > 0
	}
	if !byCaller && !byProcedure && len(r.Where) == 0 {
		return q.Series, nil // a list would cost as much as the service has names
	}
	service := q.Series[0].Service
	known, err := c.history.List(ctx, service, q.From, q.To)
	var series []usage.Series
	for _, s := range known {
		placed := len(r.Where) == 0 && s.Place == "" || slices.Contains(r.Where, s.Place)
		named := (s.Caller != "") == byCaller && (s.Procedure != "") == byProcedure
		inListedRegion := s.Place != schema.Place(schema.Zone(s.Place).Region()) && slices.Contains(r.Where, schema.Place(schema.Zone(s.Place).Region()))
		if placed && named && !inListedRegion && r.Matches(s.Caller, s.Procedure) {
			series = append(series, s)
		}
	}
	return series, err
}

func (p *historyPage) plot(ctx context.Context, history usage.Reader, q usage.Query) error {
	from, to := q.Bounds()
	step := int64(q.Step / time.Second)
	for t := from; t < to; t += step {
		p.Points = append(p.Points, point{Time: t})
	}
	answer, err := history.Read(ctx, q)
	if err != nil {
		return err
	}
	add := func(sum **float32, n float64) {
		if *sum == nil {
			*sum = new(float32)
		}
		**sum += float32(n)
	}
	imported := false
	for _, past := range slices.Concat(answer...) {
		at := &p.Points[(past.Time-from)/step]
		add(&at.Offered, past.Rate())
		add(&at.Admitted, float64(past.Offered-past.Dropped)/float64(past.Seconds))
		add(&at.Peak, past.Peak)
		p.Peak = max(p.Peak, *at.Peak)
		p.Offered, p.Dropped, p.ShadowDropped = p.Offered+past.Offered, p.Dropped+past.Dropped, p.ShadowDropped+past.ShadowDropped
		imported = imported || past.PeakIsMean
	}
	if p.Offered == 0 {
		p.Notes = append(p.Notes, "History has no such traffic in this range.")
	}
	if len(answer) > 1 {
		p.Notes = append(p.Notes, "The busiest second adds up those of several names or places, so the true one may be lower.")
	}
	if imported {
		p.Notes = append(p.Notes, "Imported rows have no busiest second, and show their mean.")
	}
	return nil
}

// drawLimits adds a rule's limit as it was, and as its schedule has it next.
func (p *historyPage) drawLimits(newestFirst []rulestore.Entry) {
	if len(newestFirst) == 0 || len(p.Points) == 0 {
		return
	}
	latest := &newestFirst[0]
	if latest.Quota != nil {
		p.Notes = append(p.Notes, "History holds no keys, so the chart has all traffic of the quota's callers and procedures, and the quota is not drawn.")
		return
	}
	if !oneBudget(&latest.Rule) {
		p.Notes = append(p.Notes, "The rule has several budgets and the chart adds them up, so its limit is not drawn.")
		return
	}
	for range len(p.Points) / 4 {
		next := p.Points[len(p.Points)-1].Time + p.Step
		if _, scheduled := latest.Schedule.At(time.Unix(next, 0)); !scheduled {
			break
		}
		p.Points = append(p.Points, point{Time: next})
	}
	for i := range p.Points {
		at := &p.Points[i]
		start, end := time.Unix(at.Time, 0), time.Unix(at.Time+p.Step, 0)
		v := slices.IndexFunc(newestFirst, func(e rulestore.Entry) bool { return e.Changed.Before(end) })
		if v >= 0 && newestFirst[v].Quota == nil && !newestFirst[v].Expired(start) {
			at.Limit = new(float32(newestFirst[v].LimitAt(start)))
		}
		if v != 0 {
			at.LimitNow = new(float32(latest.Limit))
		}
	}
}
