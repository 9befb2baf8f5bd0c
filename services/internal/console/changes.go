package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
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
	// Seen is that of the preview which the person was shown.
	Seen string `json:"seen"`
}

func (s changeRequest) editor(store *rulestore.Store) (ruleops.Editor, error) {
	author := strings.TrimSpace(s.Author)
	if author == "" {
		return ruleops.Editor{}, refusal{http.StatusBadRequest, errors.New("a change needs an author")}
	}
	return ruleops.Editor{Store: store, Author: author + " (console)", Reason: strings.TrimSpace(s.Reason)}, nil
}

// fingerprint stands for all that a preview shows of a stored rule. It is empty if there is none.
func fingerprint(doc rulestore.Document, name string) string {
	for _, e := range doc.Current(time.Now()).Rules {
		if e.Name == name {
			state := cmp.Or(e.State, &rulestore.State{})
			shown := rulestore.Entry{Rule: e.Rule, State: &rulestore.State{Next: state.Next, Setback: state.Setback, Accepted: state.Accepted}}
			data, _ := json.Marshal(shown) // It was read from JSON.
			return fmt.Sprintf("%x", sha256.Sum256(data))
		}
	}
	return ""
}

// unchanged refuses a document whose rule is not as the person saw it.
func (s changeRequest) unchanged(name string) func(rulestore.Document) error {
	return func(doc rulestore.Document) error {
		if fingerprint(doc, name) != s.Seen {
			return refusal{http.StatusConflict, fmt.Errorf("%.128s has changed since it was shown", name)}
		}
		return nil
	}
}

// guard has a preview note how it finds a rule, and a write insist on that.
func (s changeRequest) guard(editor *ruleops.Editor, name string) (seen *string) {
	seen, editor.Check = new(string), s.unchanged(name)
	if editor.DryRun {
		editor.Check = func(doc rulestore.Document) error {
			*seen = fingerprint(doc, name)
			return nil
		}
	}
	return seen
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
	Seen     string           `json:"seen"`
}

func (c *Console) outcomeOf(change ruleops.Change, written bool, seen string) outcome {
	change.Predict(c.view.Service(change.Service))
	if written && change.Warning != "" {
		time.Sleep(live.Settle) // The controller has had no time to answer the change.
		change.Predict(c.view.Service(change.Service))
	}
	warnings := append(change.Notes, change.Preview.IdleWarning(), change.Warning)
	return outcome{change.Edits, change.Preview.Summary(change.Service), slices.DeleteFunc(warnings, func(w string) bool { return w == "" }), seen}
}

func (c *Console) throttle(ctx context.Context, r throttleRequest, editor ruleops.Editor) (outcome, error) {
	if r.Limit == "" {
		return outcome{}, refusal{http.StatusBadRequest, errors.New("a throttle needs a limit")}
	}
	t, err := ruleops.ParseThrottle(ruleops.Target{Service: r.Service, Caller: r.Caller, Procedure: r.Procedure}, r.Limit, r.For)
	if err != nil {
		return outcome{}, refusal{http.StatusBadRequest, err}
	}
	seen := r.guard(&editor, t.Name())
	change, err := editor.Throttle(ctx, t)
	if err != nil {
		return outcome{}, err
	}
	return c.outcomeOf(change, !editor.DryRun, *seen), nil
}

func (c *Console) lift(ctx context.Context, r ruleRequest, editor ruleops.Editor) (outcome, error) {
	seen := r.guard(&editor, r.Rule)
	change, err := editor.Lift(ctx, r.Service, r.Rule)
	if err != nil {
		return outcome{}, err
	}
	return c.outcomeOf(change, !editor.DryRun, *seen), nil
}

func (c *Console) previewThrottle(r *http.Request) (outcome, error) {
	form := r.FormValue
	return c.throttle(r.Context(), throttleRequest{changeRequest{Service: form("service")}, form("caller"), form("procedure"), form("limit"), form("for")}, c.dryRun())
}

func (c *Console) previewLift(r *http.Request) (outcome, error) {
	return c.lift(r.Context(), ruleRequest{changeRequest{Service: r.FormValue("service")}, r.FormValue("rule")}, c.dryRun())
}

func (c *Console) dryRun() ruleops.Editor { return ruleops.Editor{Store: c.store, DryRun: true} }

// An approval is the step that approving a rule would take.
type approval struct {
	Rule rule `json:"rule"`
	// EnforceIn is where the rule is enforced after it. Empty means everywhere.
	EnforceIn schema.Places `json:"enforce_in,omitempty"`
	Warnings  []string      `json:"warnings"`
	Seen      string        `json:"seen"`
}

func (c *Console) previewApprove(r *http.Request) (a approval, err error) {
	service, err := serviceOf(r)
	if err != nil {
		return a, err
	}
	doc, err := c.store.Get(r.Context(), service)
	if err != nil {
		return a, err
	}
	name, described := r.FormValue("rule"), describe(c.view.Service(service), doc, time.Now())
	found := described.find(name)
	if found == nil {
		return a, refusal{http.StatusConflict, fmt.Errorf("%s has no rule %.128q now", service, name)}
	}
	after, err := c.cfg.Rollout.Approved(doc, name)
	if err != nil {
		return a, refusal{http.StatusConflict, err}
	}
	a = approval{Rule: *found, EnforceIn: after.EnforceIn, Warnings: []string{}, Seen: fingerprint(doc, name)}
	if found.Stage == rulestore.StageSoaking {
		a.Warnings = append(a.Warnings, "Its soak is not over, or has failed.")
	}
	for _, e := range doc.Rules {
		if trouble := c.cfg.Rollout.Trouble(e); e.Name == name && trouble != "" {
			a.Warnings = append(a.Warnings, trouble)
		}
	}
	return a, nil
}

func (c *Console) approve(ctx context.Context, r ruleRequest, editor ruleops.Editor) (o outcome, err error) {
	if r.Rule == "" || r.Seen == "" {
		return o, refusal{http.StatusBadRequest, errors.New("name the rule to approve, as its preview showed it")}
	}
	o.Summary, err = c.cfg.Rollout.Approve(ctx, r.Service, r.Rule, editor.Author, r.unchanged(r.Rule))
	return o, err
}
