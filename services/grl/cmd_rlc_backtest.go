package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator/backtest"
	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/usage"
)

type rlcBacktestCmd struct {
	output.Flags
	Policy   string     `default:"history" placeholder:"KIND|PATH" help:"A kind with its defaults, such as history or forecast, or a policy file or folder."`
	Interval app.Period `default:"1h" help:"Time between the configurator's runs."`
	WarmUp   app.Period `default:"30d" help:"Traffic to learn from before scoring starts."`
	Enforce  bool       `help:"Let later runs see what each limit would have dropped. Without it, the rule is as if in shadow."`
	CSV      bool       `name:"csv" help:"Print time,limit: each limit and when it took effect."`
	SVG      string     `name:"svg" placeholder:"FILE" help:"Draw traffic and limits into this file."`

	Trace string  `group:"Trace" placeholder:"FILE" help:"CSV of time,requests, in place of history."`
	Scale float64 `group:"Trace" default:"1" help:"Multiply the trace's counts."`

	Data      string `group:"History" placeholder:"DIR" help:"Folder that holds history. Without it, history is asked over NATS."`
	Service   string `group:"History" placeholder:"NAME" help:"Service to read. With --trace, it only chooses among policies."`
	Caller    string `group:"History" placeholder:"NAME" help:"Read only this caller."`
	Procedure string `group:"History" placeholder:"NAME" help:"Read only this procedure."`
	app.NATSFlags
}

func (c *rlcBacktestCmd) Run(ctx context.Context, env *app.Env) error {
	switch {
	case c.CSV && c.JSON:
		return errors.New("give either --csv or --json")
	case c.Trace == "" && c.Service == "":
		return errors.New("give a --trace, or the --service whose history to read")
	case c.Trace != "" && c.Data != "":
		return errors.New("give either --trace or --data")
	case c.Trace == "" && c.Scale != 1:
		return errors.New("--scale needs --trace")
	}
	if err := checkSVGPath(c.SVG); err != nil {
		return err
	}
	p, err := c.policy()
	if err != nil {
		return err
	}
	subject, rows, err := c.traffic(ctx)
	if err != nil {
		return err
	}
	walk, err := backtest.Run(ctx, rows, backtest.Options{Settings: p.Limits, Interval: c.Interval.Duration, Enforce: c.Enforce})
	if err != nil {
		return err
	}
	if c.SVG != "" {
		if err := os.WriteFile(c.SVG, walk.Chart("Backtest of "+subject, p.Name).SVG(), 0o666); err != nil {
			return err
		}
	}
	if c.CSV {
		return printLimits(env.Stdout, walk.Policy)
	}
	report, err := walk.Report(c.WarmUp.Duration)
	if err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(env.Stdout, struct {
			Policy string `json:"policy"`
			backtest.Report
		}{p.Name, report})
	}
	return printBacktest(env.Stdout, subject, p.Name, report)
}

// policy takes a kind's name before a file of that name.
func (c *rlcBacktestCmd) policy() (policy.Policy, error) {
	p := policy.Default()
	if kind := strings.ToLower(c.Policy); slices.Contains(limits.Kinds(), kind) {
		p.Name, p.Limits.Kind = kind, kind
		if !p.Limits.NeedsHistory() {
			return p, fmt.Errorf("a %s policy needs a quota; give --policy a file that has one", kind)
		}
		return p, nil
	}
	if _, err := os.Stat(c.Policy); errors.Is(err, os.ErrNotExist) {
		return p, fmt.Errorf("--policy %q is neither a file nor a kind (%s)", c.Policy, strings.Join(limits.Kinds(), ", "))
	}
	set, err := policy.Load(c.Policy)
	if err != nil {
		return p, err
	}
	service := c.Service
	if services := set.Services(); service == "" && len(services) == 1 {
		service = string(services[0])
	} else if service == "" {
		return p, fmt.Errorf("%s has policies for %d services; choose one with --service", c.Policy, len(services))
	}
	policies := set.For(service)
	if i := slices.IndexFunc(policies, func(p policy.Policy) bool { return p.Covers(c.Caller, c.Procedure) }); i >= 0 {
		return policies[i], nil
	}
	switch len(policies) {
	case 0:
		return p, fmt.Errorf("%s has no policy for service %q", c.Policy, service)
	case 1:
		return policies[0], nil
	}
	return p, fmt.Errorf("service %q has %d policies; choose one by giving the --caller or --procedure of one of its rules", service, len(policies))
}

// traffic returns the rows to walk through, and what to call them.
func (c *rlcBacktestCmd) traffic(ctx context.Context) (string, []backtest.Row, error) {
	if c.Trace != "" {
		t, err := trace.Load(c.Trace)
		if err != nil {
			return "", nil, err
		}
		rows, err := backtest.FromTrace(t, c.Scale)
		return filepath.Base(c.Trace), rows, err
	}
	history, closeHistory, err := openHistory(c.Data, c.NATSFlags, "rlc backtest")
	if err != nil {
		return "", nil, err
	}
	defer closeHistory()
	service, err := findService(ctx, history, c.Service)
	if err != nil {
		return "", nil, err
	}
	rows, err := backtest.FromHistory(ctx, history, service, usage.Series{Service: c.Service, Caller: c.Caller, Procedure: c.Procedure})
	return strings.Join(strings.Fields(c.Service+" "+c.Caller+" "+c.Procedure), " "), rows, err
}

func printLimits(w io.Writer, changes backtest.Timeline) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "time,limit")
	for _, c := range changes {
		fmt.Fprintf(out, "%s,%s\n", rfc3339(c.Time), strconv.FormatFloat(c.Limit, 'f', -1, 64))
	}
	return out.Flush()
}

func printBacktest(w io.Writer, subject, name string, r backtest.Report) error {
	fmt.Fprintf(w, "%s: %.0f requests from %s to %s\n", output.Text(subject), r.Requests, rfc3339(r.From), rfc3339(r.To))
	if r.Note != "" {
		fmt.Fprintln(w, r.Note)
	}
	fmt.Fprintln(w)
	row := func(name string, s backtest.Score) []string {
		return []string{name, fmt.Sprintf("%.4f%%", 100*s.Clipped), fmt.Sprintf("%.2f", s.Slack)}
	}
	return output.Table(w, []string{"POLICY", "CLIPPED", "SLACK"}, [][]string{row(name, r.Score), row(backtest.PlainName, r.Plain)})
}
