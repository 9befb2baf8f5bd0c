package main

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/loadtest/resend"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/whatif"
	"github.com/grl/grl/streams/wholefile"
)

type replayCmd struct {
	output.Flags
	Rules   string     `placeholder:"PATH" help:"Rule file, or a folder of them, to try. Not needed with --target or --save."`
	From    app.Moment `placeholder:"TIME" help:"Start of the range: RFC 3339, a date in UTC, or a time ago such as 2h or 7d."`
	To      app.Moment `placeholder:"TIME" help:"End of the range, which is not included."`
	Service string     `placeholder:"NAME" help:"The trace's service, or the only one to take from Kafka or history."`
	Save    string     `env:"-" placeholder:"FILE" help:"Write the range as a slice, which --trace and replay.Trace read. A name that ends in .gz is gzipped."`
	Top     int        `default:"20" help:"Rows to print of services, callers and procedures. --json has them all."`

	Trace     string  `group:"Trace" placeholder:"FILE" help:"CSV of counts or rates, an access log, a Prometheus answer, an export of history or a slice. It may be gzipped."`
	Caller    string  `group:"Trace" placeholder:"NAME" help:"The trace's caller, or the only one to take from it."`
	Procedure string  `group:"Trace" placeholder:"NAME" help:"The trace's procedure, or the only one to take from it."`
	Zone      string  `group:"Trace" default:"us/a" help:"The trace's zone, unless it has its own."`
	Scale     float64 `group:"Trace" default:"1" help:"Multiply the trace's counts."`
	layoutFlags
	TrustedProxies []string `group:"Reading the file" placeholder:"CIDRS" help:"Believe a log's X-Forwarded-For from these addresses."`

	Target       string  `group:"Real requests" placeholder:"URL" help:"Send the traffic to this server, in place of trying rules."`
	Speed        float64 `group:"Real requests" default:"1" help:"Recorded seconds to send in a real one."`
	CallerHeader string  `group:"Real requests" default:"Rpc-Caller" help:"Header that carries the caller."`
	AllowWrites  bool    `group:"Real requests" env:"-" help:"Also send POST, PUT, DELETE and other methods that may change things."`
	AllowRemote  bool    `group:"Real requests" env:"-" help:"Let the target be beyond loopback. Send only to a server of your own."`

	Data string `group:"History" placeholder:"DIR" help:"Folder given to grl standalone or grl history serve. Without --trace or --kafka, history is read as by grl history export."`
	app.NATSFlags
	app.KafkaFlags
}

func (c *replayCmd) Run(ctx context.Context, env *app.Env) error {
	rules, err := c.check()
	if err != nil {
		return err
	}
	source, done, err := c.source(ctx, env)
	if err != nil {
		return err
	}
	defer done()
	source = logged{source, env.Log}
	if c.Save != "" {
		if err := c.save(ctx, source); err != nil {
			return c.explain(err)
		}
		env.Log.Info("saved the slice", "file", c.Save)
		source = replay.Trace{Path: c.Save}
	}
	switch {
	case c.Target != "":
		return c.send(ctx, env, source)
	case c.Rules == "":
		return nil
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

// check finds what is wrong with the flags before any traffic is read, and loads the rules to try.
func (c *replayCmd) check() ([]schema.RuleSet, error) {
	switch {
	case c.Trace != "" && c.Kafka != "":
		return nil, errors.New("give either --kafka or --trace, not both")
	case c.Trace == "" && c.Kafka == "" && c.Service == "":
		return nil, errors.New("give a --service to replay its history, or either --kafka or --trace")
	case c.Trace == "" && (c.Caller != "" || c.Procedure != "" || c.Scale != 1 || c.Rates):
		return nil, errors.New("--caller, --procedure, --scale and --rates need --trace")
	case !(c.Scale > 0):
		return nil, fmt.Errorf("--scale %v: want a number above 0", c.Scale)
	case c.Target != "":
		return nil, c.target().Validate()
	case c.Rules == "" && c.Save == "":
		return nil, errors.New("give --rules to try, a --target to send to, or a file to --save")
	case c.Speed != 1:
		return nil, errors.New("--speed needs --target: virtual time runs as fast as it can")
	case c.Top < 1:
		return nil, fmt.Errorf("--top %d: want at least 1", c.Top)
	case c.Rules == "":
		return nil, nil
	}
	return schema.LoadRules(c.Rules)
}

func (c *replayCmd) target() load.Target {
	return load.Target{URL: c.Target, CallerHeader: c.CallerHeader, AllowRemote: c.AllowRemote}
}

// save leaves an earlier file as it was, unless the whole slice has been written.
func (c *replayCmd) save(ctx context.Context, source replay.Source) error {
	if info, err := os.Lstat(c.Save); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--save %s: want the name of a plain file", c.Save)
	}
	return wholefile.Write(c.Save, func(w io.Writer) error {
		if !strings.HasSuffix(c.Save, ".gz") {
			return replay.Save(ctx, w, source)
		}
		packed := gzip.NewWriter(w)
		return errors.Join(replay.Save(ctx, packed, source), packed.Close())
	})
}

func (c *replayCmd) source(ctx context.Context, env *app.Env) (_ replay.Source, done func(), _ error) {
	switch {
	case c.Trace != "":
		zone, err := schema.ParseZone(c.Zone)
		return replay.Trace{
			Path: c.Trace, Service: c.Service, Caller: c.Caller, Procedure: c.Procedure, Zone: zone,
			Scale: c.Scale, From: c.From.Time, To: c.To.Time,
			Rates: c.Rates, Layout: c.layout(c.TrustedProxies), Logger: env.Log,
		}, func() {}, err
	case c.Kafka != "":
		cfg, err := c.Config()
		return replay.Kafka{
			Brokers: cfg.Brokers, Topic: cfg.Topic, TLS: cfg.TLS, SASL: c.KafkaSASL, User: c.KafkaUser, Password: c.KafkaPassword,
			From: c.From.Time, To: c.To.Time, Service: c.Service,
		}, func() {}, err
	}
	history, closeHistory, err := openHistory(historyFolder(c.Data, c.NATSFlags), c.NATSFlags, "replay")
	if err != nil {
		return nil, nil, err
	}
	if _, err := findService(ctx, history, c.Service); err != nil {
		closeHistory()
		return nil, nil, err
	}
	stored := &whatif.Source{History: history, Service: c.Service, From: c.From.Time, To: c.To.Time}
	return stored, func() {
		closeHistory()
		for _, note := range stored.Notes() {
			env.Log.Warn(note)
		}
	}, nil
}

// send prints what came back even if it is interrupted, or requests fail.
func (c *replayCmd) send(ctx context.Context, env *app.Env, source replay.Source) error {
	if c.Rules != "" {
		env.Log.Warn("--rules is not used with --target: whatever guards the target decides")
	}
	report, err := resend.Send(ctx, source, resend.Config{Target: c.target(), Speed: c.Speed, AllowWrites: c.AllowWrites})
	if report.Withheld > 0 {
		env.Log.Warn("requests with methods that may change things were not sent; --allow-writes sends them", "withheld", report.Withheld)
	}
	switch {
	case err == nil && report.Withheld > 0 && report.Withheld == report.Offered:
		return errors.New("nothing was sent: every request has a method that may change things; give --allow-writes to send them")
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
	if errors.Is(err, replay.ErrNoService) {
		return errors.New("--trace needs --service, whose rules apply, since the file names none")
	} else if !errors.Is(err, replay.ErrNoData) {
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
				if skipped++; skipped <= mostWarnings && record.Line > 0 {
					l.log.Warn("skipped a line", "line", record.Line, "cause", record.Cause)
				} else if skipped <= mostWarnings {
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
