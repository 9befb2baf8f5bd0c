package main

import (
	"fmt"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/gateway/ratelimitconf"
	"github.com/grl/grl/services/internal/output"
)

type rulesImportCmd struct {
	Path              string `arg:"" help:"A config of envoyproxy/ratelimit, manifests or Helm values that hold one, or a folder of such files."`
	AcceptDifferences bool   `help:"Exit with 0, not 3, when a limit is left out."`
	ratelimitconf.Options
	output.Flags
}

func (c *rulesImportCmd) Run(env *app.Env) error {
	result, err := ratelimitconf.Import(c.Path, c.Options)
	if err != nil {
		return fmt.Errorf("nothing was imported:\n%w", err)
	}
	if err := c.print(env, result); err != nil {
		return err
	}
	for _, f := range result.Findings {
		fmt.Fprintln(env.Stderr, output.Text(f.String()))
	}
	if n := result.Differences(); n > 0 && !c.AcceptDifferences {
		return differences(fmt.Sprintf("the rules are valid, but differ from the originals (%d left out); --accept-differences accepts that", n))
	}
	return nil
}

func (c *rulesImportCmd) print(env *app.Env, result ratelimitconf.Result) error {
	if c.JSON {
		return output.JSON(env.Stdout, result)
	}
	text, err := result.YAML()
	if err == nil {
		_, err = env.Stdout.Write(text)
	}
	return err
}
