package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/history/importfile"
	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/services/internal/app"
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
	retentionFlags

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
	Expired      int       `json:"expired"`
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
	history, err := store.OpenForImport(c.Data, c.storeConfig())
	if err != nil {
		return err
	}
	defer history.Close()
	rows, err := history.Import(ctx, traces...)
	if err != nil {
		return err
	}
	r.Added, r.Replaced, r.Unchanged, r.Expired, r.Future, r.Hidden = rows.Added, rows.Replaced, rows.Unchanged, rows.Expired, rows.Future, rows.Hidden
	if err := c.explainLeftOut(r, env.Log); err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(env.Stdout, r)
	}
	return output.Table(env.Stdout, []string{"FROM", "TO", "INTERVAL", "ZONE", "BUCKETS", "REQUESTS", "ROWS"}, [][]string{{
		rfc3339(r.From), rfc3339(r.To), traffic.Interval.String(), string(zone), fmt.Sprint(r.Buckets), fmt.Sprint(r.Requests),
		fmt.Sprintf("%d added, %d replaced, %d unchanged, %d left out", r.Added, r.Replaced, r.Unchanged, r.Expired+r.Future),
	}})
}

// explainLeftOut warns of rows that history will not show, and fails if none was stored.
func (c *historyImportCmd) explainLeftOut(r importReport, log *slog.Logger) error {
	const day = 24 * time.Hour
	longer := fmt.Sprintf("--retention %dd here and to the history that runs on this folder", time.Since(r.From)/day+1)
	if r.Added+r.Replaced+r.Unchanged == 0 {
		cause := fmt.Sprintf("is older than the retention of %.4g days; give --shift to move it up to now, or %s", c.Retention.Hours()/24, longer)
		if r.Future > 0 {
			cause = "is in the future; give --shift to move it back"
		}
		return fmt.Errorf("nothing was imported: %s runs from %s to %s, which %s", c.File, rfc3339(r.From), rfc3339(r.To), cause)
	}
	if r.Expired > 0 {
		log.Warn("rows older than the retention were left out; to keep them, give "+longer, "rows", r.Expired)
	}
	if r.Future > 0 {
		log.Warn("rows in the future were left out; a time without a zone is read as UTC", "rows", r.Future)
	}
	if r.Hidden > 0 {
		log.Warn("some rows are not used, because GRL itself counted the service in their time", "rows", r.Hidden)
	}
	return nil
}
