package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/user"
	"time"

	"github.com/nats-io/nats.go"

	editorschema "github.com/grl/grl/deploy/schema"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/rulefiles"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/live"
	"github.com/grl/grl/streams/rulestore"
)

type rulesCmd struct {
	Check rulesCheckCmd `cmd:"" help:"Check rule files, and show how they read. Needs no server."`
	Diff  rulesDiffCmd  `cmd:"" help:"Show what applying the files would change, and what it would drop."`
	Apply rulesApplyCmd `cmd:"" help:"Replace the file-owned rules of each service in the files."`
	List  rulesListCmd  `cmd:"" help:"Show the stored rules."`

	Explain  rulesExplainCmd  `cmd:"" help:"Show which rules limit a caller and procedure, and what they drop now."`
	History  rulesHistoryCmd  `cmd:"" help:"Show who changed or throttled what, when and why."`
	Rollback rulesRollbackCmd `cmd:"" help:"Put a service's file-owned rules back as they were."`

	Import rulesImportCmd `cmd:"" help:"Convert the YAML of envoyproxy/ratelimit, and list what has no equivalent."`
	Schema rulesSchemaCmd `cmd:"" help:"Print the JSON Schema of rule files, for editors."`
}

// rulePath is the argument of the commands that read rule files.
type rulePath struct {
	Path string `arg:"" env:"-" help:"A YAML file, or a folder of them."`
}

// load returns at least one set, or every problem.
func (p rulePath) load() ([]schema.RuleSet, yamlfile.Problems) {
	sets, err := rulefiles.Load(p.Path)
	if err == nil && len(sets) == 0 {
		err = errors.New("the folder has no .yaml or .yml files")
	}
	if err == nil {
		return sets, nil
	}
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		return nil, problems
	}
	return nil, yamlfile.Problems{{File: p.Path, Cause: err.Error()}}
}

type rulesCheckCmd struct {
	rulePath
	output.Flags
}

func (c *rulesCheckCmd) Run(env *app.Env) error {
	sets, problems := c.load()
	var err error
	switch {
	case c.JSON:
		err = output.JSON(env.Stdout, struct {
			Valid    bool              `json:"valid"`
			Services []schema.RuleSet  `json:"services,omitempty"`
			Problems yamlfile.Problems `json:"problems,omitempty"`
		}{problems == nil, sets, problems})
	case problems == nil:
		err = printRuleSets(env.Stdout, sets)
	}
	if problems != nil {
		return fmt.Errorf("the rules are not valid:\n%w", problems)
	}
	return err
}

type rulesSchemaCmd struct {
	output.Flags // accepted as everywhere, though there is no other form
}

func (*rulesSchemaCmd) Run(env *app.Env) error {
	_, err := fmt.Fprint(env.Stdout, editorschema.Rules)
	return err
}

type authorFlags struct {
	Author string `help:"Who makes the change. The default is your user name."`
}

func (f authorFlags) author() string {
	if me, err := user.Current(); err == nil && f.Author == "" {
		return me.Username
	}
	return f.Author
}

// connectNow is for commands that do one job and end: unlike a role, they do not
// wait for NATS to come up.
func connectNow(flags app.NATSFlags, command string) (*nats.Conn, error) {
	nc, err := bus.Connect(flags.NATS, "grl "+command, slog.New(slog.DiscardHandler), append(flags.Options(), nats.RetryOnFailedConnect(false))...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("%w; check --nats-user and its password, --nats-nkey or --nats-creds", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w; check that grl standalone or NATS is running, and that --nats names it", err)
	}
	return nc, nil
}

// A ruleDesk is a connection, and the rule store on it.
type ruleDesk struct {
	*rulestore.Store
	nc *nats.Conn
}

func openRuleDesk(flags app.NATSFlags, command string) (ruleDesk, error) {
	nc, err := connectNow(flags, command)
	if err != nil {
		return ruleDesk{}, err
	}
	store, err := rulestore.New(nc, rulestore.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		nc.Close()
	}
	return ruleDesk{store, nc}, err
}

func (d ruleDesk) close() { d.nc.Close() }

// documents returns one service's document, or all if service is empty. Like
// List, it may return the last good rules together with an error.
func (d ruleDesk) documents(ctx context.Context, service string) ([]rulestore.Document, error) {
	if service == "" {
		return d.List(ctx)
	}
	doc, err := d.Get(ctx, service)
	return []rulestore.Document{doc}, err
}

// storeFailed reports whether a read's error leaves nothing to show.
func storeFailed(err error) bool { return err != nil && !errors.Is(err, rulestore.ErrUnreadable) }

// listen returns the traffic of these services. It takes live.Settle.
func (d ruleDesk) listen(ctx context.Context, services ...string) ([]live.Service, error) {
	views := make([]*live.View, len(services))
	for i, service := range services {
		view, err := live.Watch(d.nc, service)
		if err != nil {
			return nil, err
		}
		defer view.Close()
		views[i] = view
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(live.Settle):
	}
	traffic := make([]live.Service, len(services))
	for i, view := range views {
		// Without leave to hear totals, every service would look idle.
		if err := cmp.Or(view.Missed(), d.nc.LastError()); err != nil {
			return nil, fmt.Errorf("listen to current traffic: %w", err)
		}
		traffic[i] = view.Service(services[i])
	}
	return traffic, nil
}

func openRuleStore(flags app.NATSFlags, command string) (store *rulestore.Store, closeStore func(), err error) {
	desk, err := openRuleDesk(flags, command)
	return desk.Store, desk.close, err
}
