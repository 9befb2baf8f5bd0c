package main

import (
	"bufio"
	"context"
	"fmt"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/exportfile"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/usage"
)

type historyExportCmd struct {
	output.Flags
	Data      string     `default:"./grl-data" help:"Folder given to grl standalone or grl history serve, which may be running. If it is left out, and --nats is given or the default has no history, the running history is asked."`
	Service   string     `required:"" placeholder:"NAME" help:"Service to print."`
	Caller    string     `placeholder:"NAME" help:"Print only this caller."`
	Procedure string     `placeholder:"NAME" help:"Print only this procedure."`
	From      app.Moment `placeholder:"TIME" help:"Start of the range: RFC 3339, a date in UTC, or a time ago such as 2h or 7d."`
	To        app.Moment `placeholder:"TIME" help:"End of the range, which is not included."`
	Step      app.Period `placeholder:"LENGTH" help:"Add up steps such as 1m or 1d. The default is as fine as history is kept."`
	ByZone    bool       `help:"Print each zone, not their sum."`
	ByRule    bool       `help:"Print what each rule refused on a line of its own."`
	app.NATSFlags
}

func (c *historyExportCmd) Run(ctx context.Context, env *app.Env) error {
	if !c.To.IsZero() && !c.From.Before(c.To.Time) {
		return fmt.Errorf("the range is empty: --from %s is not before --to %s", rfc3339(c.From.Time), rfc3339(c.To.Time))
	}
	history, closeHistory, err := openHistory(historyFolder(c.Data, c.NATSFlags), c.NATSFlags, "history export")
	if err != nil {
		return err
	}
	defer closeHistory()
	service, err := findService(ctx, history, c.Service)
	if err != nil {
		return err
	}

	rows := func(yield func(usage.Row, error) bool) {
		for row, err := range history.Export(ctx, c.Service, c.From.Time, c.To.Time) {
			if (err != nil || c.wants(row)) && !yield(row, err) {
				return
			}
		}
	}
	opts := exportfile.Options{Step: c.Step.Duration, ByZone: c.ByZone, ByRule: c.ByRule}
	write, out := opts.CSV, bufio.NewWriter(env.Stdout)
	if c.JSON {
		write = exportfile.JSON
	}
	n, err := write(out, exportfile.Lines(rows, opts))
	if n == 0 && err == nil {
		return c.nothing(service)
	}
	if flushErr := out.Flush(); err == nil {
		return flushErr
	}
	return err
}

func (c *historyExportCmd) wants(row usage.Row) bool {
	return (c.Caller == "" || c.Caller == row.Caller) && (c.Procedure == "" || c.Procedure == row.Procedure)
}

// nothing says what was looked for, and what there is.
func (c *historyExportCmd) nothing(service usage.Service) error {
	var narrowed string
	if c.Caller != "" {
		narrowed += fmt.Sprintf(" from caller %q", c.Caller)
	}
	if c.Procedure != "" {
		narrowed += fmt.Sprintf(" to procedure %q", c.Procedure)
	}
	if !c.From.IsZero() || !c.To.IsZero() {
		narrowed += " in that range"
	}
	return fmt.Errorf("service %q has no traffic%s; its history runs from %s to %s", service.Name, narrowed, rfc3339(service.First), rfc3339(service.Latest))
}
