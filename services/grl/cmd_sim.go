package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/grl/grl/loadtest/sim"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

const maxSimSeeds = 1000

type simCmd struct {
	output.Flags
	Scenario  string        `arg:"" optional:"" help:"A standard scenario's name, or a file. With --trace it may be left out."`
	Law       []sim.Law     `default:"grl" enum:"grl,central,formula,token-bucket" help:"Law to run: grl, central, formula or token-bucket. Several, with commas between, are compared."`
	Seed      uint64        `default:"1" help:"Seed of the first run."`
	Seeds     int           `default:"1" help:"Run this many seeds, and print the mean."`
	Clients   *int          `placeholder:"N" help:"Size of the fleet, in place of the scenario's."`
	Limit     string        `placeholder:"RATE" help:"Limit, in place of the scenario's."`
	Duration  time.Duration `placeholder:"TIME" help:"Length of the run, in place of the scenario's or the trace's."`
	Unaligned bool          `help:"Delay steps and faults by a random part of a second."`
	Trace     string        `placeholder:"FILE" help:"CSV of time,requests, in place of the scenario's traffic and duration."`
	Scale     float64       `default:"1" help:"Multiply the counts of --trace."`
	SVG       string        `name:"svg" placeholder:"FILE" help:"Draw the first seed's run to this file."`
	List      bool          `xor:"mode" help:"List the standard scenarios."`
	Print     bool          `xor:"mode" help:"Print a standard scenario's file, to start your own from."`
}

func (c *simCmd) Run(ctx context.Context, env *app.Env) error {
	switch {
	case c.List:
		return c.list(env.Stdout)
	case c.Print:
		source, err := sim.Source(c.Scenario)
		if err == nil {
			_, err = env.Stdout.Write(source)
		}
		return err
	case c.Seeds < 1 || c.Seeds > maxSimSeeds:
		return fmt.Errorf("--seeds %d: want from 1 to %d", c.Seeds, maxSimSeeds)
	case len(c.Law) == 0:
		return errors.New("--law: want grl, central, formula or token-bucket")
	}
	if err := checkSVGPath(c.SVG); err != nil {
		return err
	}
	s, err := c.load()
	if err != nil {
		return err
	}
	if s.Rules != nil && slices.ContainsFunc(c.Law, func(law sim.Law) bool { return !law.RunsRules() }) {
		return errors.New("this scenario enforces a rule file, which only the laws grl and central can run")
	}
	const long = 500_000 // client-seconds, which take several real ones
	if s.Duration.Seconds()*float64(s.Clients()*c.Seeds) >= long {
		env.Log.Info("this is a long run", "duration", s.Duration, "clients", s.Clients(), "seeds", c.Seeds)
	}
	result, err := sim.Compare(ctx, s, c.Law, c.Seed, c.Seeds)
	if err != nil {
		return err
	}
	// The figures come first, so that a bad --svg path does not lose a long run.
	if c.JSON {
		err = output.JSON(env.Stdout, result)
	} else {
		err = printComparison(env.Stdout, result, s.Warmup)
	}
	if err != nil || c.SVG == "" {
		return err
	}
	return os.WriteFile(c.SVG, simChart(result).SVG(), 0o644)
}

func (c *simCmd) load() (s *sim.Scenario, err error) {
	changes := sim.Changes{Duration: c.Duration, Unaligned: c.Unaligned, Trace: c.Trace, Scale: c.Scale}
	if c.Limit != "" {
		if changes.Limit, err = units.ParseRate(c.Limit); err != nil {
			return nil, fmt.Errorf("--limit: %w", err)
		} else if changes.Limit < 1 {
			return nil, fmt.Errorf("--limit %s: want at least 1 a second", c.Limit)
		}
	}
	if c.Clients != nil {
		changes.Clients = *c.Clients
		if changes.Clients == 0 {
			return nil, errors.New("--clients 0: want at least one in each zone")
		}
	}
	switch {
	case !(c.Scale > 0) || math.IsInf(c.Scale, 0):
		return nil, fmt.Errorf("--scale %v: want a number above 0", c.Scale)
	case c.Scale != 1 && c.Trace == "":
		return nil, errors.New("--scale needs --trace")
	case c.Scenario != "":
		if s, err = sim.Load(c.Scenario); err != nil {
			return nil, err
		}
	case c.Trace == "" || c.Limit == "":
		return nil, errors.New("name a scenario (--list shows the standard ones), or give --trace and --limit")
	default:
		s = sim.Blank("trace")
	}
	return s, s.Apply(changes)
}

func (c *simCmd) list(w io.Writer) error {
	type entry struct {
		Name  string `json:"name"`
		About string `json:"about"`
	}
	var entries []entry
	var rows [][]string
	for _, name := range sim.BuiltIn() {
		s, err := sim.Load(name)
		if err != nil {
			return err
		}
		entries, rows = append(entries, entry{name, s.About}), append(rows, []string{name, s.About})
	}
	if c.JSON {
		return output.JSON(w, entries)
	}
	return output.Table(w, []string{"SCENARIO", "ABOUT"}, rows)
}

func printComparison(w io.Writer, c *sim.Comparison, warmup time.Duration) error {
	seeds := fmt.Sprintf("seed %d", c.Seed)
	if c.Seeds > 1 {
		seeds = fmt.Sprintf("mean of %d seeds from %d", c.Seeds, c.Seed)
	}
	fmt.Fprintf(w, "%s\nlimit %.10g a second, %d clients, %d s scored after a warm-up of %.0f s, %s\n",
		output.Text(c.Title()), c.Limit, c.Clients, c.Seconds, warmup.Seconds(), seeds)
	for _, note := range c.Notes {
		fmt.Fprintf(w, "note: %s\n", output.Text(note))
	}
	fmt.Fprintln(w)

	header := []string{""}
	rows := [][]string{}
	for i, s := range c.Laws {
		header = append(header, string(s.Law))
		for j, figure := range [][2]string{
			{"excess, limit-seconds", fmt.Sprintf("%.2f", s.Excess)},
			{"shortfall, limit-seconds", fmt.Sprintf("%.2f", s.Shortfall)},
			{"time to settle, s", fmt.Sprintf("%.1f", s.Settle)},
			{"swings", fmt.Sprintf("%.4g", s.Swings)},
			{"offered a second", fmt.Sprintf("%.1f", s.Offered)},
			{"admitted a second", fmt.Sprintf("%.1f", s.Admitted)},
			{"admitted in one second", fmt.Sprintf("%d to %d", s.LeastSecond, s.MostSecond)},
			{"dropped", fmt.Sprintf("%.2f%%", 100*s.DroppedShare)},
			{"reports a client a second", fmt.Sprintf("%.2f", s.Messages.ReportRate)},
			{"totals sent", fmt.Sprintf("%.0f", s.Messages.Totals)},
			{"ratios sent", fmt.Sprintf("%.0f", s.Messages.Ratios)},
		} {
			if i == 0 {
				rows = append(rows, []string{figure[0]})
			}
			rows[j] = append(rows[j], figure[1])
		}
	}
	if slices.ContainsFunc(c.Laws, func(s sim.Summary) bool { return s.ShadowDropped > 0 }) {
		row := []string{"shadow-dropped a second"}
		for _, s := range c.Laws {
			row = append(row, fmt.Sprintf("%.1f", s.ShadowDropped))
		}
		rows = append(rows, row)
	}
	if err := output.Table(w, header, rows); err != nil || len(c.Laws[0].Streams) < 2 {
		return err
	}
	fmt.Fprintln(w)
	return printStreams(w, c.Laws)
}

func printStreams(w io.Writer, laws []sim.Summary) error {
	var rows [][]string
	for i := range laws[0].Streams {
		for _, law := range laws {
			s := law.Streams[i]
			rows = append(rows, []string{
				strconv.Itoa(i + 1), s.Caller, s.Procedure, string(law.Law),
				fmt.Sprintf("%.1f", s.Offered), fmt.Sprintf("%.1f", s.Admitted), fmt.Sprintf("%.2f%%", 100*s.DroppedShare),
			})
		}
	}
	return output.Table(w, []string{"STREAM", "CALLER", "PROCEDURE", "LAW", "OFFERED/S", "ADMITTED/S", "DROPPED"}, rows)
}
