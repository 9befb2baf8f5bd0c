// Command grl is every role and tool of the Global Rate Limiter.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

// cli lists the commands. Each is a struct of flags in its own cmd_ file, with
//
//	Run(ctx context.Context, env *app.Env) error
//
// A command that runs roles also has parts() fx.Option, which a test validates.
type cli struct {
	app.LogFlags
	app.ListenFlags
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	// Commands, in the order of the help.
	Standalone standaloneCmd `cmd:"" help:"Run NATS and the whole control plane in one process."`
	Aggregator aggregatorCmd `cmd:"" help:"Sum one zone's counts."`
	Controller controllerCmd `cmd:"" help:"Turn totals and rules into drop ratios for one region."`
	Archiver   archiverCmd   `cmd:"" help:"Move closed seconds from JetStream to Kafka."`
	History    historyCmd    `cmd:"" help:"Keep, export and import past traffic."`
	RLC        rlcCmd        `cmd:"" name:"rlc" help:"Keep limits right by themselves, from policies and history."`
	Console    consoleCmd    `cmd:"" help:"Serve the web console."`
	Demo       demoCmd       `cmd:"" help:"Run the whole loop in one process, and watch it meet a surge."`
	Proxy      proxyCmd      `cmd:"" help:"Limit the requests to one service, as a reverse proxy in front of it."`
	Gateway    gatewayCmd    `cmd:"" help:"Decide requests for Envoy, nginx, Traefik and Caddy."`
	Rules      rulesCmd      `cmd:"" help:"Check, test, apply, explain and roll back rules."`
	Throttle   throttleCmd   `cmd:"" help:"Set a limit that ends by itself; list or lift such limits."`
	Quota      quotaCmd      `cmd:"" help:"Show what a key has used of its quotas, or give it back."`
	Digest     digestCmd     `cmd:"" help:"Print the digest that stands for a secret in rules and counts."`
	Backup     backupCmd     `cmd:"" help:"Save the rules, their journal and history to one file, with every role running."`
	Restore    restoreCmd    `cmd:"" help:"Restore a backup, with every role running."`
	Status     statusCmd     `cmd:"" help:"Show who is being dropped and whether the fleet is well; fail if it is not."`
	Watch      watchCmd      `cmd:"" help:"Print drop ratios as controllers send them."`
	Sim        simCmd        `cmd:"" help:"Run a scenario in virtual time, and score how the limit was held."`
	Replay     replayCmd     `cmd:"" help:"Try rules on recorded traffic, or send that traffic to loopback."`
	Load       loadCmd       `cmd:"" help:"Send steady HTTP load to loopback, and count what passes."`
	Completion completionCmd `cmd:"" help:"Print the script that completes grl in bash, zsh or fish."`
}

// targetFlags are the flags that say what a command acts on.
var targetFlags = []string{"service", "caller", "procedure", "rule", "rules", "policies", "trace"}

// Validate refuses a second value for a target flag that holds one. kong would keep
// the last, and a throttle meant for two callers would silently spare one.
func (*cli) Validate(command *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, part := range command.Path {
		flag := part.Flag
		if flag == nil || part.Resolved || flag.IsCumulative() || !slices.Contains(targetFlags, flag.Name) {
			continue
		}
		if seen[flag] {
			return fmt.Errorf("--%s takes one value here, and is given more than once", flag.Name)
		}
		seen[flag] = true
	}
	return nil
}

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
	exitDiffers = 3 // grl rules import, and diff --exit-code
)

// differences is an error with its own status, so that a script can tell it from a failure.
type differences string

func (d differences) Error() string { return string(d) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer, options ...kong.Option) int {
	var flags cli
	answered := false // by --help or --version
	parser := newParser(&flags, append(options, kong.Writers(stdout, stderr), kong.Exit(func(int) { answered = true }))...)
	kongplete.Complete(parser)
	if answered { // a shell asked, through COMP_LINE
		return 0
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "grl: %s\nSee '%s --help'.\n", output.Lines(app.Redact(err.Error())), commandPath(err))
		return exitUsage
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(&app.Env{Stdout: stdout, Stderr: stderr, Log: flags.Logger(stderr), ListenFlags: flags.ListenFlags}); err != nil {
		fmt.Fprintf(stderr, "grl: %s\n", output.Lines(app.Redact(err.Error())))
		if _, ok := errors.AsType[differences](err); ok {
			return exitDiffers
		}
		return exitFailure
	}
	return 0
}

func newParser(flags *cli, options ...kong.Option) *kong.Kong {
	return kong.Must(flags, append(options,
		kong.Name("grl"),
		kong.Description("A global rate limiter: one limit, held across every proxy, zone and region."),
		kong.DefaultEnvars("GRL"),
		app.Durations,
		kong.Vars{"version": "grl " + app.Version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)...)
}

// commandPath returns as much of a command as was understood before err.
func commandPath(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return parse.Context.Selected().FullPath()
	}
	return "grl"
}
