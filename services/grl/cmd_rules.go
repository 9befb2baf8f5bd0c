package main

import (
	"errors"
	"fmt"
	"os/user"

	editorschema "github.com/grl/grl/deploy/schema"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/rulefiles"
	"github.com/grl/grl/services/internal/ruleops"
)

type rulesCmd struct {
	Check rulesCheckCmd `cmd:"" help:"Check rule files, and show how they read. Needs no server."`
	Test  rulesTestCmd  `cmd:"" help:"Check that rules admit and drop what a test file expects. Needs no server."`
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
	Path string `arg:"" help:"A YAML file, or a folder of them."`
}

// load returns at least one set, or every problem.
func (p rulePath) load() ([]schema.RuleSet, yamlfile.Problems) {
	sets, err := rulefiles.Load(p.Path)
	if err == nil && len(sets) == 0 {
		err = yamlfile.ErrNoFiles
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
	notes := ruleops.NotOfHTTP(sets)
	var err error
	switch {
	case c.JSON:
		err = output.JSON(env.Stdout, struct {
			Valid    bool              `json:"valid"`
			Services []shownSet        `json:"services,omitempty"`
			Problems yamlfile.Problems `json:"problems,omitempty"`
			Notes    []string          `json:"notes,omitempty"`
		}{problems == nil, shownSets(sets), problems, notes})
	case problems == nil:
		err = printRuleSets(env.Stdout, sets)
		for _, note := range notes {
			printWarning(env.Stderr, "note: "+note)
		}
	}
	if problems != nil {
		return fmt.Errorf("the rules are not valid:\n%w", problems)
	}
	return err
}

type shownSet struct {
	Service string              `json:"service"`
	Rules   []ruleops.ShownRule `json:"rules"`
}

func shownSets(sets []schema.RuleSet) (shown []shownSet) {
	for _, set := range sets {
		rules := make([]ruleops.ShownRule, len(set.Rules))
		for i, r := range set.Rules {
			rules[i] = ruleops.ShownRule(r)
		}
		shown = append(shown, shownSet{set.Service, rules})
	}
	return shown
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
