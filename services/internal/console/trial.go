package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// The console may share a process with the loop, so it runs one trial at a time, for at most this long.
const longestTrial = 30 * time.Second

// A Replay tries rules on a service's traffic in [from, to).
type Replay func(ctx context.Context, history usage.History, service string, from, to time.Time, rules []schema.Rule) (Trial, error)

// A Trial is what rules would have done to a service's past traffic.
type Trial struct {
	Total Tried
	// Callers has the most dropped first.
	Callers []Tried
	Notes   []string
}

// Tried is some requests, with how many were dropped and how many would have been.
type Tried struct {
	Name      string `json:"name"`
	Offered   uint64 `json:"offered"`
	Dropped   uint64 `json:"dropped"`
	WouldDrop uint64 `json:"would_drop"`
}

type trialPage struct {
	Limit   float64    `json:"limit"`
	Total   Tried      `json:"total"`
	Callers top[Tried] `json:"callers"`
	Notes   []string   `json:"notes"`
}

func (c *Console) readTrial(r *http.Request) (page trialPage, err error) {
	now := time.Now()
	q, err := c.questionOf(r, now)
	if err != nil {
		return page, err
	}
	if page.Limit, err = units.ParseLimit(r.FormValue("limit")); err != nil {
		return page, refusal{http.StatusBadRequest, err}
	}
	ctx, cancel := context.WithTimeout(r.Context(), longestTrial)
	defer cancel()
	rules, err := c.rulesToTry(ctx, q, page.Limit, now)
	if err != nil {
		return page, err
	}
	if !c.trying.TryLock() {
		return page, refusal{http.StatusTooManyRequests, errors.New("another limit is being tried; try again in a moment")}
	}
	defer c.trying.Unlock()
	trial, err := c.cfg.Replay(ctx, c.history, q.Service, q.from, q.to, rules)
	if err != nil && ctx.Err() != nil {
		return page, fmt.Errorf("the replay took over %v; choose a shorter range, or use grl replay", longestTrial)
	}
	page.Total, page.Callers, page.Notes = trial.Total, topOf(trial.Callers), append([]string{}, trial.Notes...)
	return page, err
}

// rulesToTry returns today's rules but for throttles, with the one in question enforced at a limit.
func (c *Console) rulesToTry(ctx context.Context, q question, limit float64, now time.Time) ([]schema.Rule, error) {
	doc, err := c.store.Get(ctx, q.Service)
	if err != nil {
		return nil, err
	}
	found, err := c.ruleThen(ctx, q, doc)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, refusal{http.StatusBadRequest, fmt.Errorf("%s has had no rule %.128q", q.Service, q.ruleName)}
	case found.Quota != nil:
		return nil, refusal{http.StatusBadRequest, errors.New("history holds no keys, so it cannot try a quota; give grl replay an access log")}
	}
	tried := *found
	tried.Limit, tried.Mode, tried.EnforceIn, tried.Schedule, tried.Expires = limit, schema.ModeEnforce, nil, nil, time.Time{}
	rules := []schema.Rule{tried}
	for _, e := range doc.Current(now).Rules {
		if e.Name != tried.Name && e.Source != rulestore.SourceThrottle {
			rules = append(rules, e.Rule)
		}
	}
	return rules, nil
}
