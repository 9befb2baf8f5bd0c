package main

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
	"go.uber.org/fx"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// anyPort lets tests run side by side.
const anyPort = "127.0.0.1:0"

// A launched is a command line that runs in the background.
type launched struct {
	stdout, stderr apptest.Output
	cancel         context.CancelFunc
	wait           func() int // for the exit status
}

func launch(t *testing.T, args ...string) *launched {
	ctx, cancel := context.WithTimeout(t.Context(), 4*apptest.Patience)
	status := make(chan int, 1)
	l := &launched{cancel: cancel, wait: sync.OnceValue(func() int { return <-status })}
	go func() { status <- run(ctx, args, &l.stdout, &l.stderr) }()
	t.Cleanup(func() { l.wait() })
	return l
}

// terminate does what SIGTERM does, and expects a clean exit.
func (l *launched) terminate(t *testing.T) {
	t.Helper()
	l.cancel()
	if status := l.wait(); status != 0 {
		t.Errorf("exit status %d:\n%s", status, &l.stderr)
	}
}

// awaitReadyz waits for /readyz to give status, and returns its body.
func (l *launched) awaitReadyz(t *testing.T, status int) (body string) {
	t.Helper()
	url := "http://" + l.stderr.Addr(t, "admin") + "/readyz"
	polltest.Until(t, "/readyz to be "+http.StatusText(status), func() bool {
		var got int
		got, body = apptest.Get(t, url)
		return got == status
	})
	return body
}

// expectSuccess waits for a clean exit, and returns what was printed.
func (l *launched) expectSuccess(t *testing.T) (stdout string) {
	t.Helper()
	if status := l.wait(); status != 0 {
		t.Fatalf("exit status %d:\n%s", status, &l.stderr)
	}
	return l.stdout.String()
}

// expectFailure expects one plain last line that holds cause, and no result.
func (l *launched) expectFailure(t *testing.T, cause string) {
	t.Helper()
	status := l.wait()
	_, message, _ := strings.Cut("\n"+l.stderr.String(), "\ngrl: ")
	if status == 0 || !strings.Contains(message, cause) || strings.Contains(message, ".go:") || l.stdout.String() != "" {
		t.Errorf("want failure with %q; got status %d, stdout %q, stderr:\n%s", cause, status, &l.stdout, &l.stderr)
	}
}

// wantRun runs a command line, and matches its two outputs against patterns.
func wantRun(t *testing.T, args []string, status int, stdout, stderr string) (printed string) {
	t.Helper()
	var out, errOut strings.Builder
	got := run(t.Context(), args, &out, &errOut)
	if got != status || !regexp.MustCompile(stdout).MatchString(out.String()) || !regexp.MustCompile(stderr).MatchString(errOut.String()) {
		t.Errorf("grl %v: status %d, want %d\nstdout: %s\nwant: %s\nstderr: %s\nwant: %s", args, got, status, &out, stdout, &errOut, stderr)
	}
	return out.String()
}

func TestEveryGraphIsComplete(t *testing.T) {
	type composed interface{ parts() fx.Option }
	commands := map[string]composed{
		"standalone --rules --policies": &standaloneCmd{Rules: "rules.yaml", Policies: "policies.yaml"},
		"rlc run --policies":            &rlcRunCmd{Policies: "policies.yaml"},
	}
	for _, node := range newParser(new(cli)).Model.Leaves(false) {
		if command, ok := node.Target.Addr().Interface().(composed); ok {
			commands[node.Path()] = command
		}
	}
	if commands["controller"] == nil {
		t.Fatalf("the walk missed a command: %v", commands)
	}
	for name, command := range commands {
		if err := app.Validate(command.parts()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFlagsHaveHelpAVariableAndTheirOwnLoopbackPort(t *testing.T) {
	owners := map[string]string{}
	for _, node := range newParser(new(cli), kong.NoDefaultHelp()).Model.Leaves(false) {
		for _, arg := range node.Positional {
			if len(arg.Tag.Envs) > 0 {
				t.Errorf("%s <%s>: its help would name the variables %v", node.Path(), arg.Name, arg.Tag.Envs)
			}
		}
		for _, group := range node.AllFlags(false) {
			for _, flag := range group {
				name := node.Path() + " --" + flag.Name
				variable := "GRL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
				// A forgotten variable must not delete anything, aim load at it, or blunt an incident's command.
				if slices.Contains([]string{"force", "replace", "overwrite", "dry-run", "only", "prune", "origin", "forget-lost", "save", "allow-writes", "allow-remote"}, flag.Name) ||
					node.Name == "throttle" && slices.Contains([]string{"caller", "procedure", "limit", "for"}, flag.Name) {
					variable = ""
				}
				if flag.Name != "version" && (flag.Help == "" || strings.Join(flag.Envs, " ") != variable) {
					t.Errorf("%s: help %q, variables %v", name, flag.Help, flag.Envs)
				}
				listens := strings.HasSuffix(flag.Name, "listen") || flag.Name == "admin"
				if !listens || flag.Default == "" {
					continue
				}
				if !strings.HasPrefix(flag.Default, "127.0.0.1:") {
					t.Errorf("%s defaults to %s, which is not loopback", name, flag.Default)
				}
				if owner, taken := owners[flag.Default]; taken && flag.Default != anyPort {
					t.Errorf("%s and %s both default to %s", owner, name, flag.Default)
				}
				owners[flag.Default] = name
			}
		}
	}
}

func TestHelpAndVersionAreResults(t *testing.T) {
	for args, want := range map[string]string{
		"":                  "standalone",
		"--version":         "grl " + app.Version() + "\n",
		"aggregator --help": "$GRL_ZONE",
	} {
		l := launch(t, strings.Fields(args)...)
		if status := l.wait(); status != 0 || !strings.Contains(l.stdout.String(), want) || l.stderr.String() != "" {
			t.Errorf("grl %s: status %d, stdout %q, stderr %q", args, status, &l.stdout, &l.stderr)
		}
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	nats := natstest.Start(t)
	t.Setenv("GRL_NATS", nats.URL())
	t.Setenv("GRL_LISTEN", anyPort)
	for args, cause := range map[string]string{
		"standalon":                           `did you mean "standalone"`,
		"aggregator":                          "--zone=REGION/ZONE\nSee 'grl aggregator --help'.",
		"aggregator --zone us":                "want region/zone",
		"aggregator --zone us/a --shard 2/2":  "I from 0 to N-1",
		"aggregator --zone us/a --shard 0/0":  "I from 0 to N-1",
		"aggregator --zone us/a --shard 1":    "want I/N",
		"aggregator --zone us/a --shard 0/65": "64",
		"controller --region us/a":            "us/a is a zone",
		"controller --region us.east":         "not a region",
		"controller --region us --listen 80":  "missing port",
		"watch --service a --service b":       "--service takes one value",
		"standalone --rules a --rules b":      "--rules takes one value",
		"watch --zone us":                     "want region/zone",
		"watch --log-level loud":              "--log-level",
		"watch --nats-creds absent.creds":     "absent.creds",
		"watch --nats-ca main_test.go":        "root certificate",
		"watch --nats nats://127.0.0.1:port":  "invalid port",
		"watch --\x1b[2J":                     `--\x1b[2J`,
	} {
		t.Run(args, func(t *testing.T) { launch(t, strings.Fields(args)...).expectFailure(t, cause) })
	}
}

func TestVariablesSetFlagsAndFlagsWin(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_LOG_FORMAT", "json")
	t.Setenv("GRL_ZONE", "US/A")
	t.Setenv("GRL_SERVICE", "billing")
	l := launch(t, "watch", "--service", "maps")
	var logged struct{ Subject string }
	if err := json.Unmarshal([]byte(l.stderr.Await(t, `.*"watching.*`)), &logged); err != nil || logged.Subject != "grl.ratios.us.a.maps" {
		t.Errorf("logged %+v, %v", logged, err)
	}
	l.terminate(t)
}
