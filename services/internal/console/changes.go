package console

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/rulestore"
)

// A signature says who asks for a change to which service, and why. The token
// is shared, so the author is the name that they gave.
type signature struct {
	Service string `json:"service"`
	Author  string `json:"author"`
	Reason  string `json:"reason"`
}

func (s signature) change() (rulestore.Change, error) {
	author := strings.TrimSpace(s.Author)
	if author == "" {
		return rulestore.Change{}, refusal{http.StatusBadRequest, errors.New("a change needs an author")}
	}
	return rulestore.Change{Author: author + " (console)", Reason: strings.TrimSpace(s.Reason)}, nil
}

type throttleRequest struct {
	signature
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	// Limit is a pointer because one that is left out must not block.
	Limit   *float64 `json:"limit"`
	Seconds int32    `json:"seconds"`
}

type ruleRequest struct {
	signature
	Rule string `json:"rule"`
}

type done struct{}

func (c *Console) throttle(ctx context.Context, r throttleRequest, change rulestore.Change) (schema.Rule, error) {
	if r.Limit == nil {
		return schema.Rule{}, refusal{http.StatusBadRequest, errors.New("a throttle needs a limit")}
	}
	return c.store.Throttle(ctx, rulestore.Throttle{
		Service: r.Service, Caller: strings.TrimSpace(r.Caller), Procedure: strings.TrimSpace(r.Procedure),
		Limit: *r.Limit, For: time.Duration(r.Seconds) * time.Second,
	}, change)
}

func (c *Console) lift(ctx context.Context, r ruleRequest, change rulestore.Change) (done, error) {
	return done{}, c.store.Lift(ctx, r.Service, r.Rule, change)
}

func (c *Console) approve(ctx context.Context, r ruleRequest, change rulestore.Change) (done, error) {
	if r.Rule == "" {
		return done{}, refusal{http.StatusBadRequest, errors.New("name the rule to approve")}
	}
	if err := c.cfg.Approve(ctx, r.Service, r.Rule, change.Author); err != nil {
		return done{}, refusal{http.StatusConflict, err}
	}
	return done{}, nil
}
