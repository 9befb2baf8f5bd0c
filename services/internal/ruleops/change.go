package ruleops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

// A Change is what an Editor did, or would do, to one service.
type Change struct {
	rulestore.Result
	Edits Edits    `json:"edits"`
	Notes []string `json:"notes,omitempty"`
	// Pruned marks a service that was cleared because it has left its path.
	Pruned bool `json:"pruned,omitempty"`
	// Preview and Warning are set by Predict.
	Preview *Preview `json:"preview,omitempty"`
	Warning string   `json:"warning,omitempty"`

	before, after []schema.Rule // of every source
	written       bool
	at            time.Time // a short throttle may be over by the time of its preview
}

// plan describes what a source does to doc by writing these rules.
func plan(doc rulestore.Document, source rulestore.Source, rules []schema.Rule) (Change, error) {
	next, result, err := doc.Trying(source, rules)
	c := Change{
		Result: result, Edits: rulestore.Diff(doc.RulesOf(source), rules),
		before: doc.RuleSet().Rules, after: next.RuleSet().Rules, at: time.Now(),
	}
	if origin := doc.Writes[source].Origin; rulestore.Watched(origin) && !c.Unchanged() {
		c.note("Its rules came from the watched path %s. They come back when they next change there, or the watcher restarts, so change the file too.", origin)
	}
	for _, e := range doc.Rules {
		if e.Source == rulestore.SourceThrottle && slices.Contains(c.Changed, e.Name) {
			c.note("Replaces the throttle of %s", Provenance(e.Changed, e.Author, e.Reason))
		}
	}
	return c, err
}

func (c *Change) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Predict works out the change's effect on the service's traffic, and warns if
// the stored rules are not being enforced.
func (c *Change) Predict(traffic live.Service) {
	p := compare(c.at, traffic.MarkQuotas(c.before), c.before, c.after)
	for _, e := range c.Edits {
		if e.Before != nil && e.Before.Quota != nil || e.After != nil && e.After.Quota != nil {
			p.Unpredicted = append(p.Unpredicted, e.Name)
		}
	}
	p.Idle = slices.DeleteFunc(p.Idle, func(name string) bool {
		return !slices.Contains(c.Added, name) && !slices.Contains(c.Changed, name)
	})
	stored := p.Before
	if c.written {
		stored = p.After
	}
	c.Preview, c.Warning = &p, unenforced(traffic, stored)
}

// ListenAndPredict calls Predict on each change that changes something. If there
// is one, it takes live.Settle.
func ListenAndPredict(ctx context.Context, nc *nats.Conn, changes []Change) error {
	var changed []*Change
	var services []string
	for i, c := range changes {
		if !c.Unchanged() {
			changed, services = append(changed, &changes[i]), append(services, c.Service)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	traffic, err := live.Listen(ctx, nc, services...)
	if err != nil {
		return err
	}
	for i, c := range changed {
		c.Predict(traffic[i])
	}
	return nil
}

// Provenance says who made a change, when and why.
func Provenance(at time.Time, author, reason string) string {
	return fmt.Sprintf("%s by %s: %s", at.Format(time.RFC3339), cmp.Or(author, "nobody named"), cmp.Or(reason, "no reason given"))
}
