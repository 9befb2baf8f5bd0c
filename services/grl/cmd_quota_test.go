package main

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

const keyQuota = `service: api
rules:
  - {name: cap, limit: 500, except: [{callers: [monitor]}]}
  - {name: plan, quota: 1/year, per: header.x-api-key}
`

func typeIn(t *testing.T, text string) {
	file, err := os.Open(apptest.TempFile(t, "stdin", text))
	if err != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = file
	t.Cleanup(func() { os.Stdin, _ = stdin, file.Close() })
}

func TestQuotaShowAndReset(t *testing.T) {
	url := launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, keyQuota)).stderr.Addr(t, "nats")
	t.Setenv("GRL_NATS", url)
	t.Setenv("GRL_SERVICE", "api")
	limiter, err := enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer limiter.Close()
	allowed := func() bool {
		return limiter.Check(t.Context(), enforcement.Request{Service: "api"}, enforcement.Attributes{"header.x-api-key": "s3,cret"}).Allowed
	}
	polltest.Until(t, "the key to be used up", func() bool {
		var out strings.Builder
		return !allowed() && run(t.Context(), []string{"quota", "show", "s3,cret", "--json"}, &out, &out) == 0 && strings.Contains(out.String(), `"left":0`)
	})
	digest := schema.Digest("s3,cret")
	wantRun(t, []string{"quota", "show", "--attribute", "header.x-api-key=other"}, 0, `global +enforce +1/year +0 +1 `, `^$`)
	wantRun(t, []string{"quota", "show"}, 1, `^$`, `give header.x-api-key=VALUE`)
	typeIn(t, "s3,cret\r\n")
	wantRun(t, []string{"quota", "reset", "--rule", "plan", "-", "--json"}, 0, `"key":{"header.x-api-key":"`+digest+`"}.*"used":0,"left":1,.*"freed":[1-9]`, `^$`)
	polltest.Until(t, "the key to pass again", allowed)
}

func TestDigest(t *testing.T) {
	const abc = "^sha256:ba7816bf8f01cfea414140de5dae2223\n$"
	wantRun(t, []string{"digest", "abc"}, 0, abc, `^$`)
	wantRun(t, []string{"digest", ""}, 1, `^$`, `empty`)
	typeIn(t, "abc\r\n")
	wantRun(t, []string{"digest"}, 0, abc, `^$`)
	wantRun(t, []string{"digest", "-"}, 1, `^$`, `holds no value`)
	typeIn(t, "abc\ndef\n")
	wantRun(t, []string{"digest"}, 1, `^$`, `one value`)
}

func TestRuleCommandsShowAndKeepQuotas(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_PREVIEW", "false")
	first := tempRuleFile(t, keyQuota)
	const table = `cap .* 500/s .*except=\(callers monitor\).*\n.*plan .* quota 1/year .*per=header.x-api-key`
	wantRules(t, []string{"check", first}, 0, table, `^$`)
	wantRules(t, []string{"apply", first}, 0, `\+ cap: except \(callers \[monitor\]\), limit 500/s\n  \+ plan: quota 1/year, per header.x-api-key\n$`, `^$`)
	wantRules(t, []string{"diff", first}, 0, `^api: unchanged\n$`, `^$`)

	second := tempRuleFile(t, "service: api\nrules: [{name: cap, quota: 5/min, match: {user: ana}}]")
	wantRules(t, []string{"check", second}, 0, `match=\(user ana\)`, `^note: api cap: HTTP requests never have user;`)
	const edit = `~ cap: match all -> \(user \[ana\]\), except \(callers \[monitor\]\) -> none, limit 500/s -> none, quota none -> 5/min\n`
	wantRules(t, []string{"apply", second}, 0, edit, `^$`)
	wantRules(t, []string{"history"}, 0, edit, `^$`)
	wantRules(t, []string{"rollback", "--service", "api"}, 0, `\+ plan: quota 1/year`, `^$`)
	wantRules(t, []string{"list"}, 0, table, `^$`)
	for _, args := range [][]string{{"check", first}, {"list"}, {"history"}, {"diff", second}} {
		if out := wantRun(t, append([]string{"rules"}, append(args, "--json")...), 0, `"quota":{"count":1,"window":"year"`, `^$`); strings.Contains(out, `"limit":0`) || strings.Contains(out, `"limit_now":0`) {
			t.Errorf("%v shows a block: %s", args, out)
		}
	}
	wantRun(t, []string{"throttle", "--service", "api", "--limit", "100000/day", "--for", "1m"}, 2, `^$`, `1.16 a second.*quota`)
}
