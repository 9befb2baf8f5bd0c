package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

// A changeRequest says who asks for a change to which service, and why. The token
// is shared, so the author is the name that they gave.
type changeRequest struct {
	Service string `json:"service"`
	Author  string `json:"author"`
	Reason  string `json:"reason"`
}

func (s changeRequest) editor(store *rulestore.Store) (ruleops.Editor, error) {
	author := strings.TrimSpace(s.Author)
	if author == "" {
		return ruleops.Editor{}, refusal{http.StatusBadRequest, errors.New("a change needs an author")}
	}
	return ruleops.Editor{Store: store, Author: author + " (console)", Reason: strings.TrimSpace(s.Reason)}, nil
}

// A throttleRequest has the text of the flags of grl throttle.
type throttleRequest struct {
	changeRequest
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	Limit     string `json:"limit"`
	For       string `json:"for"`
}

type ruleRequest struct {
	changeRequest
	Rule string `json:"rule"`
}

// An outcome is what a change does or would do, in the words of the commands.
type outcome struct {
	Edits    []rulestore.Edit `json:"edits"`
	Summary  string           `json:"summary"`
	Warnings []string         `json:"warnings"`
}

func (c *Console) outcomeOf(change ruleops.Change, written bool) outcome {
	change.Predict(c.view.Service(change.Service))
	if written && change.Warning != "" {
		time.Sleep(live.Settle) // The controller has had no time to answer the change.
		change.Predict(c.view.Service(change.Service))
	}
	warnings := append(change.Notes, change.Preview.IdleWarning(), change.Warning)
	return outcome{change.Edits, change.Preview.Summary(change.Service), slices.DeleteFunc(warnings, func(w string) bool { return w == "" })}
}

func (c *Console) throttle(ctx context.Context, r throttleRequest, editor ruleops.Editor) (outcome, error) {
	if r.Limit == "" {
		return outcome{}, refusal{http.StatusBadRequest, errors.New("a throttle needs a limit")}
	}
	t, err := ruleops.ParseThrottle(ruleops.Target{Service: r.Service, Caller: r.Caller, Procedure: r.Procedure}, r.Limit, r.For)
	if err != nil {
		return outcome{}, refusal{http.StatusBadRequest, err}
	}
	change, err := editor.Throttle(ctx, t)
	if err != nil {
		return outcome{}, err
	}
	return c.outcomeOf(change, !editor.DryRun), nil
}

func (c *Console) lift(ctx context.Context, r ruleRequest, editor ruleops.Editor) (outcome, error) {
	change, err := editor.Lift(ctx, r.Service, r.Rule)
	if err != nil {
		return outcome{}, err
	}
	return c.outcomeOf(change, !editor.DryRun), nil
}

func (c *Console) previewThrottle(r *http.Request) (outcome, error) {
	form := r.FormValue
	return c.throttle(r.Context(), throttleRequest{changeRequest{Service: form("service")}, form("caller"), form("procedure"), form("limit"), form("for")}, c.dryRun())
}

func (c *Console) previewLift(r *http.Request) (outcome, error) {
	return c.lift(r.Context(), ruleRequest{changeRequest{Service: r.FormValue("service")}, r.FormValue("rule")}, c.dryRun())
}

func (c *Console) dryRun() ruleops.Editor { return ruleops.Editor{Store: c.store, DryRun: true} }

type done struct{}

func (c *Console) approve(ctx context.Context, r ruleRequest, editor ruleops.Editor) (done, error) {
	if r.Rule == "" {
		return done{}, refusal{http.StatusBadRequest, errors.New("name the rule to approve")}
	}
	if err := c.cfg.Approve(ctx, r.Service, r.Rule, editor.Author); err != nil {
		return done{}, refusal{http.StatusConflict, err}
	}
	return done{}, nil
}
