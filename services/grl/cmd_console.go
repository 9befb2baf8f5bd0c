package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator"
	"github.com/grl/grl/services/internal/console"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/services/internal/whatif"
	"github.com/grl/grl/streams/rulestore"
)

// The token has no flag of its own, because other users can see a command line.
const tokenVariable = "GRL_CONSOLE_TOKEN"

// consoleFlags is embedded by each command that serves the console.
type consoleFlags struct {
	ConsoleTokenFile string   `group:"Console" type:"existingfile" placeholder:"FILE" help:"File with the token that changes need. Or put the token in GRL_CONSOLE_TOKEN. With neither, the console is read-only."`
	ConsoleHost      []string `group:"Console" placeholder:"NAME" help:"Name by which browsers reach the console, besides localhost and IP addresses. May be repeated."`

	access console.Access
}

// setAccess decides who may use a console on listen.
func (f *consoleFlags) setAccess(listen string, env *app.Env) (err error) {
	f.access.Hosts = f.ConsoleHost
	f.access.Token, err = f.token()
	if f.access.Token == nil {
		return err // With no token, the listener refuses to go beyond loopback unasked.
	}
	addr, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	f.access.Private = !addr.IP.IsLoopback() && !env.InsecureListen
	return nil
}

func (f *consoleFlags) token() (*console.Token, error) {
	from, secret := tokenVariable, os.Getenv(tokenVariable)
	switch {
	case f.ConsoleTokenFile == "" && secret == "":
		return nil, nil
	case f.ConsoleTokenFile != "" && secret != "":
		return nil, errors.New("give the console's token in --console-token-file or in " + tokenVariable + ", not both")
	case f.ConsoleTokenFile != "":
		data, err := os.ReadFile(f.ConsoleTokenFile)
		if err != nil {
			return nil, err
		}
		from, secret = f.ConsoleTokenFile, string(data)
	}
	token, err := console.NewToken(secret)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return token, nil
}

// admin is the server that the console shares with /metrics and the probes.
func (f *consoleFlags) admin(listen string) fx.Option {
	if f.access.Private {
		return app.GuardedAdmin(listen, f.access.Reading)
	}
	return app.Admin(listen)
}

func (f *consoleFlags) consoleRole(monitors ...string) fx.Option {
	return app.Role[*console.Console]("console",
		func(nc *nats.Conn, store *rulestore.Store, mux *http.ServeMux, log *slog.Logger, reg prometheus.Registerer) (*console.Console, error) {
			c, err := console.New(console.Config{
				Access:     f.access,
				Fleet:      status.Config{Monitors: monitors},
				Registerer: reg,
				Rollout:    rolloutOf(store),
				Replay:     replayForConsole,
			}, nc, store, log)
			if err == nil {
				c.Mount(mux)
			}
			return c, err
		})
}

func rolloutOf(store *rulestore.Store) console.Rollout {
	return console.Rollout{
		Trouble: configurator.Trouble, Approved: configurator.Approved,
		Approve: func(ctx context.Context, service, rule, author string, check func(rulestore.Document) error) (string, error) {
			changes, err := configurator.ApproveIf(ctx, store, service, rule, author, check)
			if err != nil {
				return "", err
			}
			return changes[0].Reason, nil
		},
	}
}

// replayForConsole is here because no role may import the simulator.
func replayForConsole(ctx context.Context, history usage.History, service string, from, to time.Time, rules []schema.Rule) (console.Trial, error) {
	report, err := whatif.Try(ctx, history, service, from, to, rules)
	if err != nil {
		return console.Trial{}, err
	}
	tried := func(name string, t replay.Totals) console.Tried {
		return console.Tried{Name: name, Offered: t.Offered, Dropped: t.RecordedDropped, WouldDrop: t.Dropped}
	}
	trial := console.Trial{Total: tried("", report.Totals), Notes: report.Notes}
	for _, caller := range report.Callers {
		trial.Callers = append(trial.Callers, tried(caller.Name, caller.Totals))
	}
	return trial, nil
}

// ownMonitor returns the URL of an embedded server's monitoring pages, if its flag fixes one.
func ownMonitor(listen string) []string {
	if _, port, _ := net.SplitHostPort(listen); port == "" || port == "0" {
		return nil
	}
	return []string{"http://" + listen}
}

type consoleCmd struct {
	Listen  string   `default:"127.0.0.1:8428" help:"Address of the console, /metrics, /healthz and /readyz. Beyond loopback, all but the last two need the token."`
	Monitor []string `placeholder:"URL" help:"A NATS server's monitoring pages, for the fleet's page. May be repeated."`
	consoleFlags
	app.NATSFlags
}

func (c *consoleCmd) Run(ctx context.Context, env *app.Env) error {
	if err := c.setAccess(c.Listen, env); err != nil {
		return err
	}
	return app.Run(ctx, env, c.parts())
}

func (c *consoleCmd) parts() fx.Option {
	return fx.Options(c.admin(c.Listen), app.NATS(c.NATSFlags, "console"), ruleStore(1), c.consoleRole(c.Monitor...))
}
