package main

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/rulestore"
)

// An onCall types commands at a NATS server of its own.
type onCall struct {
	t     *testing.T
	store *rulestore.Store
	nc    *nats.Conn
	url   string
}

func newOnCall(t *testing.T) onCall {
	t.Parallel()
	url := natstest.Start(t).URL()
	store, nc, err := openRuleStore(app.NATSFlags{NATS: url}, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return onCall{t, store, nc, url}
}

// types matches the standard output of a command that succeeds, and the
// standard error of one that fails.
func (o onCall) types(line string, status int, want string) {
	o.t.Helper()
	var stdout, stderr strings.Builder
	got, text := run(o.t.Context(), append(strings.Fields(line), "--nats", o.url), &stdout, &stderr), &stdout
	if status != 0 {
		text = &stderr
	}
	if got != status || !regexp.MustCompile(want).MatchString(text.String()) {
		o.t.Errorf("grl %s: status %d, want %d and %s\nstdout: %s\nstderr: %s", line, got, status, want, &stdout, &stderr)
	}
}

func TestThrottleListAndLift(t *testing.T) {
	o := newOnCall(t)
	const set = "throttle --no-preview --service maps --caller eats "
	o.types(set+"--limit 5 --for 10m --dry-run", 0, `^maps: would add throttle-eats-`)
	o.types("throttle list --json", 0, `^{"throttles":\[\]}`)
	o.types(set+"--limit 600/min --for 10m --author ana --reason surge\x1b", 0, `\+ throttle-eats-\w{6}: callers \[eats\], limit 10/s, expires 2`)
	o.types("throttle list", 0, `maps +throttle-eats-\w+ +eats +\* +10/s +(10m0|9m5\d)s +ana +surge\\x1b`)
	o.types(set+"--limit 0 --for 1h", 0, `(?s)limit 10/s -> 0/s.*Replaces the throttle of \S+ by ana: surge\\x1b`)
	o.types("throttle lift --service maps", 1, `for caller "\*" and procedure "\*", no throttle named "throttle-\w{6}" is in force`)
	o.types(set+"--caller rides --limit 5 --for 10m", 2, `--caller takes one value`)
	o.types("throttle lift --no-preview --service maps --caller eats --author ben --reason over", 0, `^maps: removed throttle-eats-`)
	o.types("rules history", 0, `(?s)^maps revision 3, throttle, \S+ by ben: over\n  - throttle-eats-.*revision 2.*revision 1`)
	o.types(set+"--limit 5 --for 10m --json", 0, `"added":\["throttle-eats-.*"applied":true`)
	o.types("throttle lift --no-preview --service maps "+rulestore.Throttle{Caller: "eats"}.Name(), 0, `^maps: removed`)

	o.types(set+"--limit 5", 2, `give --service, --limit and --for`)
	o.types(set+"--for 10m", 2, `give --service, --limit and --for`)
	o.types(set+"--limit 5 --for 10", 2, `not a length of time`)
	o.types(set+"--limit 1.500 --for 10m", 2, `ambiguous`)
	o.types(set+"--limit 5 --for 10m --procedure=", 2, `is empty; leave it out`)
	wantRun(t, strings.Split("throttle,--service,maps,--limit,5,--for,1m,--caller, ,--nats,"+o.url, ","), 2, `^$`, `is empty; leave it out`)
	o.types(set+"--limit 5 --for 31d", 1, `a second to 30 days`)
	o.types(set+"--limit 0.5 --for 10m", 1, `write quota in place of limit`)
	o.types(set+"--limit 5 --for 10m --procedure /a/*/b", 1, `\* before its end`)
	o.types("throttle list --json", 0, `^{"throttles":\[\]}`)
}

func TestRollbackOfAWatchedFile(t *testing.T) {
	o := newOnCall(t)
	for _, limit := range []float64{100, 1} {
		set := schema.RuleSet{Service: "maps", Rules: []schema.Rule{{Name: "total", Limit: limit}}}
		if _, err := o.store.Replace(t.Context(), set, rulestore.Change{Source: rulestore.SourceFile, Author: "watcher", Origin: "/etc/grl"}); err != nil {
			t.Fatal(err)
		}
	}
	const rollback = "rules rollback --no-preview --service maps "
	o.types(rollback+"--dry-run", 0, `^maps: would change total`)
	o.types(rollback+"--author ana", 0, `(?s)total: limit 1/s -> 100/s\n.*watched path /etc/grl.*Undoes revision 2, \S+ by watcher`)
	o.types("rules history --service maps --last 1", 0, `^maps revision 3, rollback to 1, \S+ by ana: rollback to revision 1\n.*\n$`)
	o.types("rules list --json", 0, `"revision":3,.*"limit":100,`)
	o.types(rollback+"--to 1", 0, `^maps: unchanged\n$`)
	o.types(rollback+"--to 9", 1, `revision 9 is not in its history, which goes from 0 to 3`)
	o.types("rules rollback --service mpas", 1, `cannot roll back "mpas": its history has no change`)
}

// speak stands in for a zone in which eats offers 300 a second and loses a third.
func (o onCall) speak(ctx context.Context) {
	o.sum(ctx, 300, 100, func() {
		_ = bus.Ratios.Publish(o.nc, &schema.Ratios{
			Version: schema.RatiosVersion, Service: "maps", Zone: "us/a", TTLMillis: 5000,
			Ratios: []schema.Ratio{{Caller: "eats", Procedure: "/eta", Drop: 1. / 3, Rule: "z-eats"}},
		})
	})
}

// sum stands in for that zone's aggregator alone.
func (o onCall) sum(ctx context.Context, offered, dropped uint64, answer func()) {
	start := time.Now()
	for seq := uint64(1); ctx.Err() == nil; seq++ {
		_ = bus.Totals.Publish(o.nc, &wire.Totals{
			Version: wire.Version, Stamp: &wire.Stamp{Source: "a", Seq: seq, UptimeMs: time.Since(start).Milliseconds()},
			Zone: "us/a", Service: "maps", Shards: 1, Clients: 1,
			Buckets: []*wire.BucketTotal{{Caller: "eats", Procedure: "/eta", Rate: float32(offered), Offered: offered, Dropped: dropped}},
		})
		answer()
		time.Sleep(100 * time.Millisecond)
	}
}

func TestExplainAndDiffReadCurrentTraffic(t *testing.T) {
	o := newOnCall(t)
	const rules = "service: maps\nrules:\n- {name: a-trial, limit: 900, mode: shadow}\n- {name: rides, callers: rides, limit: 5}\n"
	o.types("rules apply --no-preview --author ana --reason launch "+tempRuleFile(t, rules+"- {name: z-eats, callers: eats, limit: 200}"), 0, `added`)
	lower := tempRuleFile(t, rules+"- {name: z-eats, callers: eats, limit: 30}\n- {name: typo, callers: east, limit: 1}")
	go o.speak(t.Context())

	var wg sync.WaitGroup
	for line, want := range map[string]string{
		"rules explain --service maps --caller eats --procedure /eta": `\n1 +z-eats .* 200/s .* global=300/s\n2 +a-trial .* shadow .*\n\n` +
			`z-eats: file, \S+ by ana: launch\n(?s).*us/a +eats +/eta +300/s +0.333 +100/s +z-eats`,
		"rules explain --service maps --json":                          `"limit_now":900,"shadow":true.*"zone":"us/a".*"drop":0.333.*"dropped":100`,
		"rules explain --service mpas":                                 `(?s)No rule of mpas matches.*No such traffic`,
		"rules diff " + lower:                                          `(?s)limit 200/s -> 30/s.*eats +/eta +300/s +100/s -> 270/s.*No current traffic matches typo;`,
		"rules apply --dry-run --json " + lower:                        `"preview":{"offered":300,.*"applied":false`,
		"throttle --dry-run --service maps --limit 0 --for 1s":         `drop 100/s before this change and 300/s \(100%\) after`,
		"throttle --service idle --limit 5 --for 10m --reason no-load": `idle: no traffic was heard`,
	} {
		wg.Go(func() { o.types(line, 0, want) })
	}
	wg.Wait()
	o.types("rules history --service maps", 0, `^maps revision 1,`)
}

func TestADryRunShowsASmallExcess(t *testing.T) {
	o := newOnCall(t)
	go o.sum(t.Context(), 116, 0, func() {})
	o.types("throttle --dry-run --service maps --limit 100 --for 1w", 0, `of 116/s offered now, the rules drop 0/s before this change and 16/s \(14%\) after it`)
}

func TestRulesThatNoControllerEnforcesGetAWarning(t *testing.T) {
	for name, controlled := range map[string]bool{"with a controller": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			o := newOnCall(t)
			if controlled {
				go o.speak(t.Context())
			} else {
				go o.sum(t.Context(), 300, 0, func() {})
			}
			for _, step := range []struct{ line, due string }{
				{"throttle --service maps --limit 100 --for 10m --dry-run", ""},
				{"throttle --service maps --limit 100 --for 10m", "200/s"},
				{"throttle --service maps --limit 50 --for 10m --dry-run --json", "200/s"},
				{"rules explain --service maps", "200/s"},
			} {
				want := `^$`
				if !controlled && step.due != "" {
					want = `^WARNING: the rules of maps should drop ` + step.due + `, but no controller was heard`
				}
				wantRun(t, append(strings.Fields(step.line), "--nats", o.url), 0, ``, want)
			}
		})
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{"grl thr": "throttle\n", "grl rules roll": "rollback\n", "grl throttle --lim": "--limit\n", "grl throttle lif": "lift\n"} {
		t.Setenv("COMP_LINE", line)
		if l := launch(t); l.wait() != 0 || l.stdout.String() != want {
			t.Errorf("%s: got %q, want %q", line, &l.stdout, want)
		}
	}
}

func TestRulesSchema(t *testing.T) {
	wantRules(t, []string{"schema"}, 0, `^{\n  "\$schema": `, `^$`)
}
