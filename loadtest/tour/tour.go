// Package tour takes a newcomer from past traffic to a dropped surge. It runs the
// commands that it shows, on loopback and in a temporary folder, and every figure
// is a count of what a real proxy did.
package tour

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const service = "maps"

const policies = `service: maps
generate: [caller]
rollout:
  soak: 0s        # a day by default
  approval: true
`

var (
	eats  = caller{name: "eats", procedure: "/geocode", busiest: 80, attacked: true}
	rides = caller{name: "rides", procedure: "/route", busiest: 40}
)

// A Command runs one grl command line, and returns its exit status.
type Command func(ctx context.Context, args []string, stdout, stderr io.Writer) int

// A Report is what became of the same surge before and after the approval.
type Report struct {
	Shadow   []Outcome `json:"shadow"`
	Enforced []Outcome `json:"enforced"`
}

type tour struct {
	grl Command
	out io.Writer
	dir string

	abort   context.CancelCauseFunc
	running sync.WaitGroup
	steps   int
	// The addresses of what is running.
	nats, proxy, proxyAdmin string
	report                  Report
}

// Run tells the story on out. It leaves nothing behind, even if ctx ends first.
func Run(ctx context.Context, grl Command, out io.Writer) (Report, error) {
	dir, err := os.MkdirTemp("", "grl-demo-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(dir)
	ctx, abort := context.WithCancelCause(ctx)
	t := &tour{grl: grl, out: out, dir: dir, abort: abort}
	defer t.running.Wait()
	defer abort(nil)

	for _, step := range []func(context.Context) error{t.importHistory, t.startFleet, t.plan, t.shadow, t.enforce} {
		if err := step(ctx); ctx.Err() != nil {
			return Report{}, context.Cause(ctx)
		} else if err != nil {
			return Report{}, err
		}
	}
	return t.report, nil
}

func (t *tour) importHistory(ctx context.Context) error {
	t.step("Generate four weeks of traffic to %s, and import it.", service)
	t.say("At their busiest, %s sends %g a second and %s %g. Ten days ago %s had an hour at %d times that.\n",
		eats.name, eats.busiest, rides.name, rides.busiest, eats.name, attackFactor)
	for _, c := range []caller{eats, rides} {
		file := t.path(c.name + ".csv")
		if err := os.WriteFile(file, c.fourWeeks(time.Now()), 0o600); err != nil {
			return err
		}
		if err := t.show(ctx, []string{"history", "import", file, "--service", service, "--caller", c.name, "--procedure", c.procedure},
			"--data", t.path("data")); err != nil {
			return err
		}
	}
	return nil
}

func (t *tour) startFleet(ctx context.Context) error {
	const anyPort = "127.0.0.1:0"
	t.step("Start the control plane, and a proxy in front of %s.", service)
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.running.Go(func() {
		<-ctx.Done()
		upstream.Close()
	})
	addrs, err := t.start(ctx, []string{"standalone"},
		"--data", t.path("data"), "--listen", anyPort, "--nats-listen", anyPort, "--monitor-listen=")
	if err != nil {
		return err
	}
	t.nats = "nats://" + addrs["nats"]
	addrs, err = t.start(ctx, []string{"proxy", "--service", service, "--zone", "us/a", "--upstream", upstream.URL},
		"--nats", t.nats, "--listen", anyPort, "--admin", anyPort)
	t.proxy, t.proxyAdmin = addrs["proxy"], addrs["admin"]
	return err
}

func (t *tour) plan(ctx context.Context) error {
	t.step("Write a policy, and see what it would do. The attack is named, and teaches no higher limit.")
	t.say("\n$ cat policies.yaml\n%s", policies)
	if err := os.WriteFile(t.path("policies.yaml"), []byte(policies), 0o600); err != nil {
		return err
	}
	return t.rlc(ctx, "plan", "--policies", t.path("policies.yaml"))
}

func (t *tour) shadow(ctx context.Context) (err error) {
	t.step("Apply it. New rules start in shadow: they count a surge, and drop nothing.")
	if err := t.rlc(ctx, "apply", "--policies", t.path("policies.yaml")); err != nil {
		return err
	}
	t.report.Shadow, err = t.surge(ctx)
	return err
}

func (t *tour) enforce(ctx context.Context) (err error) {
	t.step("The next run ends the soak, and shows whom each limit would have hurt. Those were attacks, so approve, and send the surge again.")
	if err := t.rlc(ctx, "apply", "--policies", t.path("policies.yaml")); err != nil {
		return err
	}
	if err := t.rlc(ctx, "approve", "--service", service, "--author", "you"); err != nil {
		return err
	}
	if t.report.Enforced, err = t.surge(ctx); err == nil {
		t.say("\ngrl standalone --policies PATH keeps doing this by itself. See docs/guides/configurator.md.\n")
	}
	return err
}

func (t *tour) rlc(ctx context.Context, args ...string) error {
	return t.show(ctx, append([]string{"rlc"}, args...), "--nats", t.nats)
}

func (t *tour) path(name string) string { return filepath.Join(t.dir, name) }

func (t *tour) step(format string, args ...any) {
	if t.steps++; t.steps > 1 {
		t.say("\n")
	}
	t.say("== %d. %s\n", t.steps, fmt.Sprintf(format, args...))
}

func (t *tour) say(format string, args ...any) {
	if _, err := io.WriteString(t.out, strings.ReplaceAll(fmt.Sprintf(format, args...), t.dir+string(filepath.Separator), "")); err != nil {
		t.abort(err)
	}
}
