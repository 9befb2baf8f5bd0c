package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/loadtest/resend"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type replayCmd struct {
	output.Flags
	app.KafkaFlags
	Rules   string     `placeholder:"PATH" help:"Rule file, or a folder of them, to try. Not needed with --target."`
	From    app.Moment `placeholder:"TIME" help:"Start of the range: RFC 3339, a date in UTC, or a time ago such as 2h or 7d."`
	To      app.Moment `placeholder:"TIME" help:"End of the range, which is not included."`
	Service string     `placeholder:"NAME" help:"The trace's service, or the only one to take from Kafka."`
	Top     int        `default:"20" help:"Rows to print of services, callers and procedures. --json has them all."`

	Trace     string  `group:"Trace" placeholder:"FILE" help:"CSV of time,requests, in place of Kafka."`
	Caller    string  `group:"Trace" placeholder:"NAME" help:"The trace's caller, or else unknown."`
	Procedure string  `group:"Trace" placeholder:"NAME" help:"The trace's procedure, or else /."`
	Zone      string  `group:"Trace" default:"us/a" help:"The trace's zone."`
	Scale     float64 `group:"Trace" default:"1" help:"Multiply the trace's counts."`

	Target       string  `group:"Real requests" placeholder:"URL" help:"Send the traffic to this loopback server, in place of trying rules."`
	Speed        float64 `group:"Real requests" default:"1" help:"Recorded seconds to send in a real one."`
	CallerHeader string  `group:"Real requests" default:"Rpc-Caller" help:"Header that carries the caller."`
}

func (c *replayCmd) Run(ctx context.Context, env *app.Env) error {
	source, err := c.source()
	if err != nil {
		return err
	}
	source = logged{source, env.Log}
	switch {
	case c.Target != "":
		return c.send(ctx, env, source)
	case c.Rules == "":
		return errors.New("give --rules to try, or a --target to send to")
	case c.Speed != 1:
		return errors.New("--speed needs --target: virtual time runs as fast as it can")
	case c.Top < 1:
		return fmt.Errorf("--top %d: want at least 1", c.Top)
	}
	rules, err := schema.LoadRules(c.Rules)
	if err != nil {
		return err
	}
	report, err := replay.Run(ctx, source, rules)
	if err != nil {
		return c.explain(err)
	}
	if !c.JSON {
		return printReplay(env.Stdout, report, c.Top)
	}
	for _, note := range report.Notes {
		env.Log.Warn(note)
	}
	return output.JSON(env.Stdout, report)
}

func (c *replayCmd) source() (replay.Source, error) {
	if (c.Trace == "") == (c.Kafka == "") {
		return nil, errors.New("give either --kafka or --trace")
	}
	if c.Trace != "" {
		zone, err := schema.ParseZone(c.Zone)
		switch {
		case c.Service == "":
			err = errors.New("--trace needs --service, whose rules apply")
		case !(c.Scale > 0):
			err = fmt.Errorf("--scale %v: want a number above 0", c.Scale)
		}
		return replay.Trace{
			Path: c.Trace, Service: c.Service, Caller: c.Caller, Procedure: c.Procedure, Zone: zone,
			Scale: c.Scale, From: c.From.Time, To: c.To.Time,
		}, err
	}
	if c.Caller != "" || c.Procedure != "" || c.Scale != 1 {
		return nil, errors.New("--caller, --procedure and --scale need --trace")
	}
	cfg, err := c.Config()
	return replay.Kafka{
		Brokers: cfg.Brokers, Topic: cfg.Topic, TLS: cfg.TLS, SASL: c.KafkaSASL, User: c.KafkaUser, Password: c.KafkaPassword,
		From: c.From.Time, To: c.To.Time, Service: c.Service,
	}, err
}

// send prints what came back even if it is interrupted, or requests fail.
func (c *replayCmd) send(ctx context.Context, env *app.Env, source replay.Source) error {
	if c.Rules != "" {
		env.Log.Warn("--rules is not used with --target: whatever guards the target decides")
	}
	report, err := resend.Send(ctx, source, resend.Config{Target: c.Target, CallerHeader: c.CallerHeader, Speed: c.Speed})
	switch {
	case err != nil && report.Sent == 0:
		return c.explain(err)
	case err == nil && report.Failed > 0:
		err = report.Err()
	case err == nil && report.Skipped > 0:
		env.Log.Warn("some requests could not be sent in time; lower --speed", "skipped", report.Skipped)
	}
	if c.JSON {
		return errors.Join(err, output.JSON(env.Stdout, report))
	}
	return errors.Join(err, printResent(env.Stdout, &report))
}

// explain says what an empty range was taken to be, since times may be relative.
func (c *replayCmd) explain(err error) error {
	if !errors.Is(err, replay.ErrNoData) {
		return err
	}
	bound := func(m app.Moment, open string) string {
		if m.IsZero() {
			return open
		}
		return rfc3339(m.Time)
	}
	asked := "from " + bound(c.From, "the start") + " to " + bound(c.To, "the end")
	if c.Service != "" {
		asked += fmt.Sprintf(" for service %q", c.Service)
	}
	return fmt.Errorf("nothing to replay %s: %w", asked, err)
}

// logged is a Source that tells of its progress, and of what it skips.
type logged struct {
	replay.Source
	log *slog.Logger
}

func (l logged) Seconds(ctx context.Context) iter.Seq2[replay.Second, error] {
	const every, mostWarnings = 2 * time.Second, 100
	return func(yield func(replay.Second, error) bool) {
		var told time.Time
		seconds, skipped := 0, 0
		for s, err := range l.Source.Seconds(ctx) {
			if record, ok := errors.AsType[*replay.SkippedRecord](err); ok {
				if skipped++; skipped <= mostWarnings {
					l.log.Warn("skipped a record", "partition", record.Partition, "offset", record.Offset, "cause", record.Cause)
				}
			} else if err == nil && !s.LeadIn {
				if seconds++; time.Since(told) >= every {
					told = time.Now()
					l.log.Info("replaying", "reached", rfc3339(s.Time), "seconds", seconds)
				}
			}
			if !yield(s, err) {
				return
			}
		}
	}
}
