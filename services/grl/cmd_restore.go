package main

import (
	"context"

	"github.com/grl/grl/services/internal/app"
)

type restoreCmd struct {
	File    string `arg:"" help:"File that grl backup wrote."`
	Replace bool   `env:"-" help:"Replace rules that differ from the backup's, and history that is there already."`
	backupFlags
}

func (c *restoreCmd) Run(ctx context.Context, env *app.Env) error {
	stores, closeStores, err := c.open(env, "restore")
	if err != nil {
		return err
	}
	defer closeStores()
	summary, err := stores.Restore(ctx, c.File, c.Replace)
	if err != nil {
		return err
	}
	if r := summary.Rules; r != nil && len(r.Others) > 0 {
		env.Log.Warn("services that the backup lacks keep their rules", "services", r.Others)
	}
	return c.print(env, "Restored", summary)
}
