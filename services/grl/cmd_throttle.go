package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/streams/rulestore"
)

// throttleCmd takes its action as an argument, so that grl throttle --help
// shows the flags that an incident needs.
type throttleCmd struct {
	Action string `arg:"" optional:"" enum:"set,list,lift" default:"set" help:"set (the default), list or lift."`
	Name   string `arg:"" optional:"" help:"The throttle to lift, in place of --caller and --procedure."`

	Service   string      `help:"The service. Only list can do without it."`
	Caller    *string     `env:"-" help:"A caller, or a prefix and *. The default is all."`
	Procedure *string     `env:"-" help:"A procedure, or a prefix and *. The default is all."`
	Limit     *rateFlag   `env:"-" placeholder:"N" help:"Requests a second over all zones, or a rate such as 600/min. 0 blocks."`
	For       *app.Period `env:"-" placeholder:"10m" help:"How long it lasts."`
	changeFlags
}

// A rateFlag reads like a limit in a rule file.
type rateFlag struct{ perSecond float64 }

func (r *rateFlag) UnmarshalText(text []byte) (err error) {
	r.perSecond, err = units.ParseRate(string(text))
	return err
}

// Validate is called by kong, so that these mistakes are reported as usage.
func (c *throttleCmd) Validate() error {
	empty := func(name *string) bool { return name != nil && *name == "" }
	setting, narrowed := c.Action == "set", c.Caller != nil || c.Procedure != nil
	switch {
	case setting && (c.Service == "" || c.Limit == nil || c.For == nil):
		return errors.New("give --service, --limit and --for; grl throttle list shows those in force")
	case !setting && (c.Limit != nil || c.For != nil):
		return fmt.Errorf("%s takes no --limit or --for", c.Action)
	case c.Action == "lift" && c.Service == "":
		return errors.New("lift needs --service")
	case c.Action == "list" && narrowed:
		return errors.New("list takes no --caller or --procedure")
	case c.Name != "" && (c.Action != "lift" || narrowed):
		return errors.New("only lift takes a name, in place of --caller and --procedure")
	case empty(c.Caller) || empty(c.Procedure):
		// A shell variable that was never set must not widen it to everyone.
		return errors.New("--caller or --procedure is empty; leave it out to mean all")
	}
	return nil
}

func (c *throttleCmd) Run(ctx context.Context, env *app.Env) error {
	desk, err := openRuleDesk(c.NATSFlags, "throttle")
	if err != nil {
		return err
	}
	defer desk.close()
	if c.Action == "list" {
		return c.list(ctx, env, desk)
	}
	edit, err := c.ruleEdit()
	if err != nil {
		return err
	}
	change, err := c.edit(ctx, desk, c.Service, c.change(rulestore.SourceThrottle), edit)
	if err != nil {
		return err
	}
	return c.report(ctx, env, desk, []ruleChange{change}, !c.DryRun)
}

func (c *throttleCmd) ruleEdit() (ruleEdit, error) {
	all := new("*")
	t := rulestore.Throttle{Service: c.Service, Caller: *cmp.Or(c.Caller, all), Procedure: *cmp.Or(c.Procedure, all)}
	if c.Action == "lift" {
		return func(doc rulestore.Document) ([]schema.Rule, error) {
			rest, err := doc.Lifting(cmp.Or(c.Name, t.Name()))
			if err != nil && c.Name == "" {
				err = fmt.Errorf("for caller %q and procedure %q, %w", t.Caller, t.Procedure, err)
			}
			return rest, err
		}, nil
	}
	t.Limit, t.For = c.Limit.perSecond, c.For.Duration
	rule, err := t.Rule(time.Now())
	return func(doc rulestore.Document) ([]schema.Rule, error) { return doc.Throttling(rule), nil }, err
}

type listedThrottle struct {
	Service string `json:"service"`
	rulestore.Entry
}

func (c *throttleCmd) list(ctx context.Context, env *app.Env, desk ruleDesk) error {
	docs, unreadable := desk.documents(ctx, c.Service)
	if storeFailed(unreadable) {
		return unreadable
	}
	throttles, now := []listedThrottle{}, time.Now()
	var rows [][]string
	for _, doc := range docs {
		for _, e := range doc.Current(now).Rules {
			if e.Source == rulestore.SourceThrottle {
				throttles = append(throttles, listedThrottle{doc.Service, e})
				rows = append(rows, append(ruleRow(doc.Service, e.Rule)[:5],
					e.Expires.Sub(now).Round(time.Second).String(), cmp.Or(e.Author, "-"), cmp.Or(e.Reason, "-")))
			}
		}
	}
	var err error
	switch {
	case c.JSON:
		err = output.JSON(env.Stdout, struct {
			Throttles []listedThrottle `json:"throttles"`
		}{throttles})
	case len(rows) == 0:
		fmt.Fprintln(env.Stderr, "No throttles.")
	default:
		err = output.Table(env.Stdout, slices.Concat(ruleHeader[:5], []string{"ENDS IN", "BY", "REASON"}), rows)
	}
	return errors.Join(unreadable, err)
}
