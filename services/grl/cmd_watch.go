package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/streams"
)

type watchCmd struct {
	Service string `help:"Show only this service."`
	Zone    string `placeholder:"REGION/ZONE" help:"Show only this zone."`
	output.Flags
	app.NATSFlags
}

func (c *watchCmd) Run(ctx context.Context, env *app.Env) (err error) {
	filter := streams.RatioFilter{
		Service: c.Service,
		Malformed: func(subject string, err error) {
			env.Log.Warn("skipped a malformed message", "subject", subject, "error", err)
		},
	}
	if c.Zone != "" {
		if filter.Zone, err = schema.ParseZone(c.Zone); err != nil {
			return err
		}
	}
	nc, err := c.Connect("watch", env.Log)
	if err != nil {
		return err
	}
	defer nc.Close()

	// Printing stays on this goroutine, so that no line is cut short by the exit.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages := make(chan schema.Ratios)
	sub, err := streams.SubscribeRatios(nc, filter, func(m schema.Ratios) {
		select {
		case messages <- m:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	env.Log.Info("watching; ratios are sent only for services with traffic", "subject", sub.Subject)
	for {
		select {
		case <-ctx.Done():
			return nil
		case m := <-messages:
			if err := c.print(env.Stdout, time.Now(), m); err != nil {
				return err
			}
		}
	}
}

// print writes one line for each entry, so that grep keeps a line's context.
func (c *watchCmd) print(w io.Writer, now time.Time, m schema.Ratios) error {
	if c.JSON {
		return output.JSON(w, m)
	}
	var text strings.Builder
	line := func(s string) {
		fmt.Fprintln(&text, output.Text(fmt.Sprintf("%s  %s  %s  %s", now.Format(time.TimeOnly), m.Zone, m.Service, s)))
	}
	for _, r := range m.Ratios {
		line(fmt.Sprintf("%s  %s  %s", r.Caller, r.Procedure, describeRatio(r)))
	}
	if len(m.Ratios) == 0 {
		line("no drops")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func describeRatio(r schema.Ratio) string {
	var verdicts []string
	enforced, shadow := live.RulesOf(r)
	if r.Drop > 0 {
		verdicts = append(verdicts, fmt.Sprintf("drop %.1f%% (%s)", 100*r.Drop, enforced))
	}
	if r.ShadowDrop > 0 {
		verdicts = append(verdicts, fmt.Sprintf("shadow %.1f%% (%s)", 100*r.ShadowDrop, shadow))
	}
	return cmp.Or(strings.Join(verdicts, "  "), "no drops")
}
