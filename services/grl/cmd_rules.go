package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/user"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/rulefiles"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/rulestore"
)

type rulesCmd struct {
	Check rulesCheckCmd `cmd:"" help:"Check rule files, and show how they read. Needs no server."`
	Apply rulesApplyCmd `cmd:"" help:"Replace the file-owned rules of each service in the files."`
	List  rulesListCmd  `cmd:"" help:"Show the stored rules."`

	Import rulesImportCmd `cmd:"" help:"Convert the YAML of envoyproxy/ratelimit, and list what has no equivalent."`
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

type authorFlags struct {
	Author string `help:"Who makes the change. The default is your user name."`
}

func (f authorFlags) author() string {
	if me, err := user.Current(); err == nil && f.Author == "" {
		return me.Username
	}
	return f.Author
}

type rulesApplyCmd struct {
	rulePath
	authorFlags
	Reason string `help:"Why; it is stored with each rule that changes."`
	Force  bool   `help:"Overwrite a stored document that is malformed or from a newer grl."`
	output.Flags
	app.NATSFlags
}

func (c *rulesApplyCmd) Run(ctx context.Context, env *app.Env) error {
	sets, problems := c.load()
	if problems != nil {
		return fmt.Errorf("the rules are not valid, so nothing was applied:\n%w", problems)
	}
	store, closeStore, err := openRuleStore(c.NATSFlags, "rules apply")
	if err != nil {
		return err
	}
	defer closeStore()

	change := rulestore.Change{Source: rulestore.SourceFile, Author: c.author(), Reason: c.Reason, Force: c.Force}
	results := []rulestore.Result{}
	var failures error
	for _, set := range sets {
		result, err := store.Replace(ctx, set, change)
		if err == nil {
			results = append(results, result)
			continue
		}
		if errors.Is(err, rulestore.ErrUnreadable) {
			err = fmt.Errorf("%w (--force overwrites it)", err)
		}
		if failures = errors.Join(failures, err); !errors.Is(err, rulestore.ErrRefused) {
			break // The store is gone, and each further service would wait for it.
		}
	}
	if failures != nil {
		failures = fmt.Errorf("applied %d of %d services:\n%w", len(results), len(sets), failures)
	}
	if c.JSON {
		return errors.Join(failures, output.JSON(env.Stdout, struct {
			Services []rulestore.Result `json:"services"`
		}{results}))
	}
	return errors.Join(failures, printResults(env.Stdout, results))
}

func printResults(w io.Writer, results []rulestore.Result) error {
	var text strings.Builder
	for _, r := range results {
		var parts []string
		note := func(verb string, names []string) {
			if len(names) > 0 {
				parts = append(parts, verb+" "+strings.Join(names, ", "))
			}
		}
		note("added", r.Added)
		note("changed", r.Changed)
		note("removed", r.Removed)
		if r.Unchanged() {
			parts = []string{"unchanged"}
		}
		fmt.Fprintln(&text, output.Text(r.Service+": "+strings.Join(parts, "; ")))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// connectNow is for commands that do one job and end: unlike a role, they do not
// wait for NATS to come up.
func connectNow(flags app.NATSFlags, command string) (*nats.Conn, error) {
	nc, err := bus.Connect(flags.NATS, "grl "+command, slog.New(slog.DiscardHandler), append(flags.Options(), nats.RetryOnFailedConnect(false))...)
	if err != nil {
		return nil, fmt.Errorf("%w; check that grl standalone or NATS is running, and that --nats names it", err)
	}
	return nc, nil
}

func openRuleStore(flags app.NATSFlags, command string) (store *rulestore.Store, closeStore func(), err error) {
	nc, err := connectNow(flags, command)
	if err != nil {
		return nil, nil, err
	}
	if store, err = rulestore.New(nc, rulestore.Config{Logger: slog.New(slog.DiscardHandler)}); err != nil {
		nc.Close()
		return nil, nil, err
	}
	return store, nc.Close, nil
}
