package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

// throttleCmd takes its action as an argument, so that grl throttle --help
// shows the flags that an incident needs.
type throttleCmd struct {
	Action string `arg:"" optional:"" enum:"set,list,lift" default:"set" help:"set (the default), list or lift."`
	Name   string `arg:"" optional:"" help:"The throttle to lift, in place of --caller and --procedure."`

	Service   string  `help:"The service. Only list can do without it."`
	Caller    *string `env:"-" help:"A caller, or a prefix and *. The default is all."`
	Procedure *string `env:"-" help:"A procedure, or a prefix and *. The default is all."`
	Limit     *string `env:"-" placeholder:"N" help:"Requests a second over all zones, or a rate such as 600/min. 0 blocks."`
	For       *string `env:"-" placeholder:"10m" help:"How long it lasts."`
	changeFlags

	target   ruleops.Target
	throttle rulestore.Throttle // to set
}

// Validate is called by kong, so that these mistakes are reported as usage.
func (c *throttleCmd) Validate() (err error) {
	empty := func(name *string) bool { return name != nil && strings.TrimSpace(*name) == "" }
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
	all := new("*")
	c.target = ruleops.Target{Service: c.Service, Caller: *cmp.Or(c.Caller, all), Procedure: *cmp.Or(c.Procedure, all)}
	if setting {
		c.throttle, err = ruleops.ParseThrottle(c.target, *c.Limit, *c.For)
	}
	return err
}

func (c *throttleCmd) Run(ctx context.Context, env *app.Env) error {
	store, nc, err := openRuleStore(c.NATSFlags, "throttle")
	if err != nil {
		return err
	}
	defer nc.Close()
	var change ruleops.Change
	switch editor := c.editor(store); {
	case c.Action == "list":
		return c.list(ctx, env, store)
	case c.Action == "set":
		change, err = editor.Throttle(ctx, c.throttle)
	case c.Name != "":
		change, err = editor.Lift(ctx, c.Service, c.Name)
	default:
		change, err = editor.LiftTarget(ctx, c.target)
	}
	if err != nil {
		return err
	}
	return c.report(ctx, env, nc, []ruleops.Change{change})
}

func (c *throttleCmd) list(ctx context.Context, env *app.Env, store *rulestore.Store) error {
	throttles, unreadable := ruleops.Throttles(ctx, store, c.Service)
	if ruleops.ReadFailed(unreadable) {
		return unreadable
	}
	var rows [][]string
	for _, t := range throttles {
		rows = append(rows, append(ruleRow(t.Service, t.Rule, time.Now())[:5],
			time.Until(t.Expires).Round(time.Second).String(), cmp.Or(t.Author, "-"), cmp.Or(t.Reason, "-")))
	}
	var err error
	switch {
	case c.JSON:
		err = output.JSON(env.Stdout, struct {
			Throttles []ruleops.ListedThrottle `json:"throttles"`
		}{throttles})
	case len(rows) == 0:
		fmt.Fprintln(env.Stderr, "No throttles.")
	default:
		err = output.Table(env.Stdout, slices.Concat(ruleHeader[:5], []string{"ENDS IN", "BY", "REASON"}), rows)
	}
	return errors.Join(unreadable, err)
}
