package console

import (
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

const (
	recentLength = 5 * time.Minute
	// Zones' counts reach history apart, so a younger second would look like a dip.
	countedAfter = 5 * time.Second
)

func lastCounted(now time.Time) time.Time { return now.Add(-countedAfter).Truncate(time.Second) }

// A plot is a selection's counts by the second that they belong to, as history has them.
type plot struct {
	Step   int64    `json:"step"`
	Points []point  `json:"points"`
	Peak   *peak    `json:"peak,omitempty"`
	Notes  []string `json:"notes"`

	// stored is the most time that one point holds, which exceeds Step if history is coarser.
	stored time.Duration
}

// A point is one step, in requests a second. What is not known is left out.
type point struct {
	Time     int64    `json:"time"`
	Offered  *float64 `json:"offered,omitempty"`
	Admitted *float64 `json:"admitted,omitempty"`
	Dropped  *float64 `json:"dropped,omitempty"`
	Peak     *float64 `json:"peak,omitempty"`
	// The limit is that of the step's busiest second.
	Limit       *float64 `json:"limit,omitempty"`
	ShadowLimit *float64 `json:"shadow_limit,omitempty"`

	busiest usage.Point // of the series with the highest peak
}

// A peak is the busiest second of a range, with the limit then.
type peak struct {
	point
	// Estimate says why it is no count, or is empty.
	Estimate string `json:"estimate,omitempty"`
}

// plots reads the selections together, as most of the cost is in opening a service's counts.
func plots(ctx context.Context, history usage.Reader, q usage.Query, versions []rulestore.Version, selections ...selection) ([]plot, error) {
	ends := []int{0}
	for _, s := range selections {
		series, err := s.series(ctx, history, q.From, q.To)
		if err != nil {
			return nil, err
		}
		q.Series = append(q.Series, series...)
		ends = append(ends, len(q.Series))
	}
	answer, err := history.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	drawn := make([]plot, len(selections))
	for i, s := range selections {
		drawn[i] = s.plot(q, answer[ends[i]:ends[i+1]], versions)
	}
	return drawn, nil
}

func (s selection) plot(q usage.Query, answer [][]usage.Point, versions []rulestore.Version) plot {
	p := plot{Step: int64(q.Step / time.Second), Points: []point{}, Notes: []string{}}
	from, to := q.Bounds()
	for t := from; t < to; t += p.Step {
		p.Points = append(p.Points, point{Time: t, busiest: usage.Point{PeakTime: t}})
	}
	imported := false
	for _, series := range answer {
		for _, counted := range series {
			p.Points[(counted.Time-from)/p.Step].add(counted)
			imported = imported || counted.PeakIsMean
			p.stored = max(p.stored, time.Duration(counted.Seconds)*time.Second)
		}
	}
	limits := s.limits(versions)
	for i := range p.Points {
		p.Points[i].findLimit(limits)
	}
	p.findPeak(len(answer))
	if imported {
		p.Notes = append(p.Notes, "Imported rows are drawn at their mean rate, and counted whole where they start.")
	}
	switch {
	case s.rule == nil:
	case s.rule.Quota != nil:
		p.Notes = append(p.Notes, "History holds no keys, so the chart has all traffic of the quota's callers and procedures, and the quota is not drawn.")
	case !s.inOneBudget(s.rule):
		p.Notes = append(p.Notes, "The rule has several budgets and the chart adds them up, so its limit is not drawn.")
	}
	return p
}

func (p *point) add(counted usage.Point) {
	add := func(sum **float64, n float64) {
		if *sum != nil {
			n += **sum
		}
		*sum = new(math.Round(1e4*n) / 1e4)
	}
	seconds := float64(counted.Seconds)
	add(&p.Offered, counted.Rate())
	add(&p.Admitted, float64(counted.Offered-counted.Dropped)/seconds)
	add(&p.Dropped, float64(counted.Dropped)/seconds)
	add(&p.Peak, counted.Peak)
	if counted.Peak > p.busiest.Peak {
		p.busiest = counted
	}
}

// findLimit takes the lowest that stood when the busiest second ended.
func (p *point) findLimit(limits []rulestore.Version) {
	second := time.Unix(p.busiest.PeakTime, 0)
	for i := range limits {
		v, line := &limits[i], &p.Limit
		if v.Mode == schema.ModeShadow {
			line = &p.ShadowLimit
		}
		if v.InForce(second.Add(time.Second-1)) && (*line == nil || v.LimitAt(second) < **line) {
			*line = new(v.LimitAt(second))
		}
	}
}

func (p *plot) findPeak(series int) {
	for _, at := range p.Points {
		if at.Peak == nil || *at.Peak == 0 || p.Peak != nil && *at.Peak <= *p.Peak.Peak {
			continue
		}
		p.Peak = &peak{point: at}
		p.Peak.Time = at.busiest.PeakTime
		if at.busiest.PeakIsMean {
			p.Peak.Estimate = "The busiest second is the mean of an imported row, so the true one may be higher."
		} else if series > 1 && p.Step > 1 {
			p.Peak.Estimate = "The busiest second adds up those of several names or places, so the true one may be lower."
		}
	}
}

// lookAhead continues a chart that ends now with the schedule of the rule in force.
func (p *plot) lookAhead(limits []rulestore.Version, now time.Time) {
	i := slices.IndexFunc(limits, func(v rulestore.Version) bool { return v.InForce(now) })
	for range len(p.Points) / 4 {
		next := p.Points[len(p.Points)-1].Time + p.Step
		if i < 0 || next+p.Step <= lastCounted(now).Unix() {
			return
		}
		if _, scheduled := limits[i].Schedule.At(time.Unix(next, 0)); !scheduled {
			return
		}
		ahead := point{Time: next, busiest: usage.Point{PeakTime: next}}
		ahead.findLimit(limits)
		p.Points = append(p.Points, ahead)
	}
}

// recentPage has the charts of a service's page.
type recentPage struct {
	// Plots has all traffic and then, if it exists, the rule that was asked for.
	Plots []plot `json:"plots"`
	// Budget names the one that is shown, if the rule has several.
	Budget string `json:"budget,omitempty"`
}

func (c *Console) readRecent(r *http.Request) (page recentPage, err error) {
	name, err := serviceOf(r)
	if err != nil {
		return page, err
	}
	ctx, now := r.Context(), time.Now()
	q := usage.Query{To: lastCounted(now), Step: time.Second}
	q.From = q.To.Add(-recentLength)
	versions, err := c.history.Rules(ctx, name, q.From, q.To)
	if err != nil {
		return page, err
	}
	doc, _ := c.document(ctx, name)
	described := describe(c.view.Service(name), doc, now)
	selections := []selection{{Series: usage.Series{Service: name}}}
	if charted := described.find(r.FormValue("rule")); charted != nil {
		s := selection{usage.Series{Service: name, Place: schema.Place(charted.busiest.Place)}, charted.stored}
		if s.rule.Per == schema.PerCaller {
			s.Caller = charted.busiest.Name
		} else {
			s.Procedure = charted.busiest.Name
		}
		selections, page.Budget = append(selections, s), charted.Budget
	}
	page.Plots, err = plots(ctx, c.history, q, versions, selections...)
	return page, err
}
