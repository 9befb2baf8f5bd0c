package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/status"
)

const (
	localMonitor = "http://127.0.0.1:8222"
	shownLimited = 20
)

type statusCmd struct {
	Monitor    []string   `placeholder:"URL" help:"A NATS server's monitoring pages. May be repeated. With the default --nats, the default is http://127.0.0.1:8222."`
	MaxLag     app.Period `default:"1m" help:"How long a record may wait in the archive stream."`
	MaxPlanAge app.Period `default:"1d" help:"How long generated rules may go unchanged while no configurator runs."`
	ForgetLost bool       `env:"-" help:"First take the clients, replicas and regions that are missed to be gone for good."`
	app.NATSFlags
	output.Flags
}

func (c *statusCmd) Run(ctx context.Context, env *app.Env) error {
	status, err := c.survey(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = output.JSON(env.Stdout, status)
	} else {
		err = printFleet(env.Stdout, status)
	}
	switch n := len(status.Problems); {
	case err != nil || n == 0:
		return err
	case n == 1:
		return errors.New(status.Problems[0])
	default:
		return fmt.Errorf("%d problems; the first: %s", n, status.Problems[0])
	}
}

func (c *statusCmd) survey(ctx context.Context) (status.Status, error) {
	nc, err := connectNow(c.NATSFlags, "status")
	if err != nil {
		return status.Unreachable(err), nil
	}
	defer nc.Close()
	if c.ForgetLost {
		if err := status.ForgetLost(ctx, nc); err != nil {
			return status.Status{}, fmt.Errorf("forget what was lost: %w", err)
		}
	}
	return status.Survey(ctx, nc, c.config())
}

// config guesses a monitoring address only for the default server: beside any
// other, whatever answers on the local port is not its monitor.
func (c *statusCmd) config() status.Config {
	cfg := status.Config{Monitors: c.Monitor, MaxLag: c.MaxLag.Duration, MaxPlanAge: c.MaxPlanAge.Duration}
	if len(c.Monitor) == 0 && c.NATS == nats.DefaultURL {
		cfg.Monitors, cfg.MonitorsGuessed = []string{localMonitor}, true
	}
	return cfg
}

// printFleet ends with the verdict, which is then what stays on the screen.
func printFleet(w io.Writer, s status.Status) error {
	var page strings.Builder
	statusTable(&page, s.Roles, "ROLE|SERVES|HOST|VERSION|UP|STATE", func(r status.Role) []string {
		state := "ready"
		if r.NotReady != "" {
			state = "not ready"
		} else if len(r.Troubles) > 0 {
			state = "in trouble"
		}
		serves := cmp.Or(string(r.Place), "all")
		if n := bits.OnesCount64(r.Shards); n > 0 && n < wire.Shards {
			serves += fmt.Sprintf(", %d of %d shards", n, wire.Shards)
		}
		return []string{r.Name, serves, r.Host, r.Version, status.In(max(0, s.Time.Sub(r.Started))).String(), state}
	})
	statusTable(&page, s.Servers, "NATS|VERSION|CONNECTIONS|SLOW NOW|SLOW EVER|JETSTREAM", func(v status.Server) []string {
		disk := "off"
		if js := v.JetStream; js != nil {
			disk = humanize.IBytes(uint64(max(js.Used, 0))) + " of " + humanize.IBytes(uint64(max(js.Limit, 0)))
		}
		return []string{v.Monitor, v.Version, strconv.Itoa(v.Connections), strconv.Itoa(len(v.Slow)), fmt.Sprint(v.SlowConsumers), disk}
	})
	statusTable(&page, s.Archive, "ARCHIVE READER|WAITING|LAG|LOST", func(b status.Backlog) []string {
		return []string{b.Reader, fmt.Sprint(b.Waiting), b.Lag.String(), fmt.Sprint(b.Lost)}
	})
	statusTable(&page, s.Zones, "ZONE|CLIENTS|SERVICES|AGGREGATORS|SHARDS|CONTROLLERS|OFFERED/S|DROPPED/S|TOTALS AGE|RATIOS AGE|ARCHIVE LAG", zoneRow)
	statusTable(&page, s.Limited[:min(len(s.Limited), shownLimited)], "SERVICE|CALLER|PROCEDURE|RULE|MODE|RATIO|OFFERED/S|DROPPED/S|ZONES", limitedRow)

	switch more := len(s.Limited) - shownLimited; {
	case more > 0:
		fmt.Fprintf(&page, "%d more buckets are limited; --json lists them.\n", more)
	case len(s.Limited) > 0:
	case len(s.Problems) > 0: // A broken loop may hide both clients and drops.
	case len(s.Zones) > 0:
		page.WriteString("Nobody is being dropped.\n")
	case len(s.Roles) > 0:
		page.WriteString("No client is reporting.\n")
	}
	for _, note := range s.Notes {
		fmt.Fprintln(&page, "note:", output.Text(note))
	}
	for _, problem := range s.Problems {
		fmt.Fprintln(&page, "PROBLEM:", output.Text(problem))
	}
	if len(s.Problems) == 0 {
		page.WriteString("The fleet is well.\n")
	}
	_, err := io.WriteString(w, page.String())
	return err
}

// statusTable prints nothing for no items.
func statusTable[T any](page *strings.Builder, items []T, header string, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	_ = output.Table(page, strings.Split(header, "|"), rows) // A Builder takes everything.
	page.WriteString("\n")
}

func zoneRow(z status.Zone) []string {
	age := func(s *status.Seconds) string {
		if s == nil {
			return "-"
		}
		return s.String()
	}
	return []string{
		string(z.Name), strconv.Itoa(z.Clients), strconv.Itoa(z.Services), strconv.Itoa(z.Aggregators),
		fmt.Sprintf("%d/%d", z.Shards, wire.Shards), strconv.Itoa(z.Controllers),
		fmt.Sprintf("%.0f", z.Offered), fmt.Sprintf("%.0f", z.Dropped), age(z.TotalsAge), age(z.RatiosAge), age(z.ArchiveLag),
	}
}

func limitedRow(l live.Limited) []string {
	mode, dropped, zones := "enforce", fmt.Sprintf("%.0f", l.Dropped), fmt.Sprintf("%d zones", len(l.Zones))
	if l.Shadow {
		mode, dropped = "shadow", "would be "+dropped
	}
	if len(l.Zones) <= 3 {
		zones = strings.Trim(fmt.Sprint(l.Zones), "[]")
	}
	return []string{l.Service, l.Caller, l.Procedure, ruleLabel(l.Rule, l.Quota), mode, fmt.Sprintf("%.1f%%", 100*l.Ratio), fmt.Sprintf("%.0f", l.Offered), dropped, zones}
}
