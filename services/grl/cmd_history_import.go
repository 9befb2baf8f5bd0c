package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/importfile"
	"github.com/grl/grl/services/internal/output"
)

type historyImportCmd struct {
	output.Flags
	File      string `arg:"" help:"CSV of time,requests, or the JSON answer of Prometheus's /api/v1/query_range."`
	Data      string `default:"./grl-data" help:"Folder given to grl standalone or grl history serve, which may be running."`
	Service   string `placeholder:"NAME" help:"The traffic's service, unless a label names it."`
	Caller    string `placeholder:"NAME" help:"Its caller; or else a label's, or unknown."`
	Procedure string `placeholder:"NAME" help:"Its procedure; or else a label's, or unknown."`
	Zone      string `default:"us/a" help:"Its zone."`
	Shift     bool   `help:"Move the traffic by whole weeks, so that it ends within the last week."`
	Replace   bool   `env:"-" help:"Delete all that was imported before for the file's services."`

	ServiceLabel   string     `group:"Prometheus" placeholder:"LABEL" help:"Label that names the service, if not service."`
	CallerLabel    string     `group:"Prometheus" placeholder:"LABEL" help:"Label that names the caller, if not caller."`
	ProcedureLabel string     `group:"Prometheus" placeholder:"LABEL" help:"Label that names the procedure, if not procedure."`
	Counts         bool       `group:"Prometheus" help:"Values are requests in a step, as from increase(), not a second."`
	Step           app.Period `group:"Prometheus" placeholder:"LENGTH" help:"The query's step, if its times do not show it."`
}

// An importReport is what an import prints. The counts are of rows.
type importReport struct {
	Buckets      int       `json:"buckets"`
	From         time.Time `json:"from"`
	To           time.Time `json:"to"`
	Seconds      float64   `json:"interval_seconds"`
	Requests     uint64    `json:"requests"`
	ShiftedWeeks int       `json:"shifted_weeks"`
	Added        int       `json:"added"`
	Replaced     int       `json:"replaced"`
	Unchanged    int       `json:"unchanged"`
	Future       int       `json:"future"`
	Hidden       int       `json:"hidden"`
}

func (c *historyImportCmd) Run(ctx context.Context, env *app.Env) error {
	zone, err := schema.ParseZone(c.Zone)
	if err != nil {
		return err
	}
	traffic, err := importfile.Load(c.File, importfile.Options{
		Names:  schema.Bucket{Service: c.Service, Caller: c.Caller, Procedure: c.Procedure},
		Labels: schema.Bucket{Service: c.ServiceLabel, Caller: c.CallerLabel, Procedure: c.ProcedureLabel},
		Counts: c.Counts, Step: c.Step.Duration,
	})
	if err != nil {
		return err
	}
	for _, note := range traffic.Notes {
		env.Log.Info(note)
	}
	for _, warning := range traffic.Warnings {
		env.Log.Warn(warning)
	}
	r := importReport{Buckets: len(traffic.Buckets), Seconds: traffic.Interval.Seconds()}
	if c.Shift {
		r.ShiftedWeeks = traffic.ShiftTo(time.Now())
	}
	r.From, r.To = traffic.Span()

	traces := make([]store.Trace, len(traffic.Buckets))
	for i, b := range traffic.Buckets {
		traces[i] = store.Trace{Bucket: b.Bucket, Zone: zone, Interval: traffic.Interval, Samples: make([]store.Sample, len(b.Rows))}
		for j, row := range b.Rows {
			traces[i].Samples[j] = store.Sample{Time: row.Time, Offered: row.Requests}
			r.Requests += row.Requests
		}
	}
	history, err := store.OpenForImport(c.Data)
	if err != nil {
		return err
	}
	defer history.Close()
	add := history.Import
	if c.Replace {
		add = history.ImportAfresh
	}
	rows, err := add(ctx, traces...)
	if err != nil {
		return err
	}
	r.Added, r.Replaced, r.Unchanged, r.Future, r.Hidden = rows.Added, rows.Replaced, rows.Unchanged, rows.Future, rows.Hidden
	if err := c.explain(r, env.Log); err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(env.Stdout, r)
	}
	return output.Table(env.Stdout, []string{"FROM", "TO", "INTERVAL", "ZONE", "BUCKETS", "REQUESTS", "ROWS"}, [][]string{{
		rfc3339(r.From), rfc3339(r.To), traffic.Interval.String(), string(zone), fmt.Sprint(r.Buckets), fmt.Sprint(r.Requests),
		fmt.Sprintf("%d added, %d replaced, %d unchanged, %d left out", r.Added, r.Replaced, r.Unchanged, r.Future),
	}})
}

// explain warns of rows that will not be used, and fails if none was stored.
func (c *historyImportCmd) explain(r importReport, log *slog.Logger) error {
	if r.Added+r.Replaced+r.Unchanged == 0 {
		return fmt.Errorf("nothing was imported: %s runs from %s to %s, which is in the future; give --shift to move it back", c.File, rfc3339(r.From), rfc3339(r.To))
	}
	if time.Since(r.To) > store.DefaultRetention {
		log.Info("the traffic keeps its dates, and limits are found from recent weeks; to use it for those, import it with --shift --replace", "ended", rfc3339(r.To))
	}
	if r.Future > 0 {
		log.Warn("rows in the future were left out; a time without a zone is read as UTC", "rows", r.Future)
	}
	if r.Hidden > 0 {
		log.Warn("some rows are not used, because GRL itself counted the service in their time", "rows", r.Hidden)
	}
	return nil
}
