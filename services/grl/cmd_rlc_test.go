package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

const mapsPolicy = "service: maps\ngenerate: [caller]\nrollout: {soak: 0s, approval: true}\n"

// wantRLC runs grl rlc, matches its two outputs against patterns, and returns the first.
func wantRLC(t *testing.T, status int, stdout, stderr string, args ...string) string {
	t.Helper()
	return wantRun(t, append([]string{"rlc"}, args...), status, stdout, stderr)
}

// steadyHistory returns a data folder in which a caller has sent maps 100 a second for ten days.
func steadyHistory(t *testing.T, caller string) string {
	t.Helper()
	return historyWithSurge(t, caller, 100)
}

// historyWithSurge is steadyHistory with another rate for a half hour, two days ago.
func historyWithSurge(t *testing.T, caller string, surge int) string {
	t.Helper()
	trace, end := "time,requests\n", time.Now().Truncate(30*time.Minute)
	for at := end.Add(-240 * time.Hour); at.Before(end); at = at.Add(30 * time.Minute) {
		rate := 100
		if end.Sub(at) == 48*time.Hour {
			rate = surge
		}
		trace += fmt.Sprintf("%s,%d\n", rfc3339(at), rate*1800)
	}
	data, file := t.TempDir(), apptest.TempFile(t, "trace.csv", trace)
	launch(t, "history", "import", file, "--data", data, "--service", "maps", "--caller", caller).expectSuccess(t)
	return data
}

func TestRLCCheck(t *testing.T) {
	good, bad := tempRuleFile(t, mapsPolicy), tempRuleFile(t, mapsPolicy+"hedroom: 5%\n")
	wantRLC(t, 0, `maps +history +history +caller .* global +28d \+20%, floor 1/s +soak 0h, approval`, `^$`, "check", good)
	wantRLC(t, 0, `^{"valid":true,"policies":\[{"service":"maps",`, `^$`, "check", "--policies", good, "--json")
	wantRLC(t, 1, `^{"valid":false,"problems":\[{"file":".*","line":4,`, `not valid`, "check", bad, "--json")
	wantRLC(t, 1, `^$`, `no policy names a service`, "check", t.TempDir())
	for _, command := range []string{"check", "plan", "apply", "run", "export"} {
		wantRLC(t, 1, `^$`, `rules.yaml:4: unknown key "hedroom"`, command, "--policies", bad, "--log-level", "error")
	}
	launchStandalone(t, t.TempDir(), "--policies", bad).expectFailure(t, "rules.yaml:4")
}

func TestRLCFromPlanToApproval(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_DATA", steadyHistory(t, "eats"))
	policies := tempRuleFile(t, mapsPolicy)
	const added = `^maps\n  \+ add rlc:caller:eats: 120/s shadow\n +Policy history: the 28-day peak of 100/s at .* 20% headroom\.\n`

	wantRLC(t, 0, added+`Changes planned: 1\.`, `^$`, "plan", "--policies", policies)
	wantRLC(t, 0, `"action":"add"`, `^$`, "plan", "--policies", policies, "--json")
	wantRLC(t, 0, `^$`, `No generated rules`, "status")
	wantRLC(t, 1, `^$`, `no generated rules to export`, "export")
	wantRLC(t, 1, `^$`, `"maps" has no rules`, "approve", "--service", "maps")

	wantRLC(t, 0, added+`Changes written: 1 of 1\.`, `^$`, "apply", "--policies", policies)
	wantRLC(t, 0, `"action":"wait".*"applied":true`, `^$`, "apply", "--policies", policies, "--json")
	wantRLC(t, 0, `(?s)maps +rlc:caller:eats +120/s +waiting for approval.*peak of 100/s`, `^$`, "status")
	wantRLC(t, 0, `^{"rules":\[\]}`, `^$`, "status", "--service", "other", "--json")
	wantRLC(t, 0, `(?s)120/s shadow -> 120/s enforced.*Approved by ana\\x1b;`, `^$`, "approve", "--service", "maps", "--author", "ana\x1b")
	wantRLC(t, 0, `^maps \(1 unchanged\)\nChanges planned: 0`, `^$`, "plan", "--policies", policies)
	wantRLC(t, 0, `(?s)# Policy history.*limit: 120/s\n.*mode: enforce`, `^$`, "export")
	wantRules(t, []string{"list"}, 0, `(?s) 120/s +global +enforce +- +rlc .*\nmaps rlc:caller:eats\n +Policy history: `, `^$`)
	wantRLC(t, 0, `- remove rlc:caller:eats: 120/s enforced`, `^$`, "plan", "--policies", tempRuleFile(t, "service: maps\ngenerate: none\n"))
}

func TestRLCShowsTheApproverWhatWasLeftOut(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_DATA", historyWithSurge(t, "eats", 900))
	policies := tempRuleFile(t, mapsPolicy)
	const leftOut, whom = `Left out as a surge, and over the limit: 900/s at 20`, `would have dropped at least 1404000 requests, from "eats"`

	wantRLC(t, 0, `(?s)# Policy history.*`+leftOut, `^$`, "export", "--policies", policies, "--enforce")
	wantRLC(t, 0, leftOut, `^$`, "apply", "--policies", policies)
	wantRLC(t, 0, `(?s)~ wait .*`+whom+`.*imported means.*note: left out as a surge`, `^$`, "apply", "--policies", policies)
	wantRLC(t, 0, `(?s)waiting for approval, would have dropped.*`+leftOut+`.*`+whom, `^$`, "status")
	wantRLC(t, 0, `Approved by ana.*`+whom, `^$`, "approve", "--service", "maps", "--author", "ana")
}

func TestRLCExportForGitNeedsNoServerAndApplies(t *testing.T) {
	server := natstest.Start(t)
	t.Setenv("GRL_NATS", server.URL())
	server.Stop()
	t.Setenv("GRL_DATA", steadyHistory(t, `a: "b" #c`))
	t.Setenv("GRL_POLICIES", tempRuleFile(t, mapsPolicy+"kind: forecast\n"))

	wantRLC(t, 0, `\+ add `, `^$`, "plan", "--no-store")
	wantRLC(t, 0, `^{"services":\[{"service":"maps","rules":.*"mode":"shadow".*"reason":"Policy forecast`, `^$`, "export", "--json")
	wantRLC(t, 1, `^$`, `no generated rules to export`, "export", "--service", "other")
	file := tempRuleFile(t, wantRLC(t, 0, `(?s)# Policy forecast.*schedule:.*step: 1h`, `^$`, "export", "--enforce"))

	server.Restart()
	wantRules(t, []string{"check", file}, 0, `a: "b" #c .* enforce +schedule=`, `^$`)
	wantRules(t, []string{"apply", file, "--no-preview"}, 0, `^maps: added rlc:caller:`, `^$`)
	// The rules are now a person's, and the next export must still have them.
	wantRLC(t, 0, `name: "rlc:caller:`, `^$`, "export")
}

func TestRulesListShowsTheLimitNowInForce(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	rules := fmt.Sprintf("service: maps\nrules: [{name: r, schedule: {start: %s, step: 1h, limits: [10, 20, 30]}}]\n", rfc3339(time.Now().Add(-90*time.Minute)))
	wantRules(t, []string{"apply", tempRuleFile(t, rules), "--no-preview"}, 0, `added`, `^$`)
	wantRules(t, []string{"list"}, 0, ` 20/s +global +enforce +schedule=10/s\.\.30/s `, `^$`)
	wantRules(t, []string{"list", "--json"}, 0, `"limit":30,.*"limit_now":20}`, `^$`)
}

func TestRLCNamesWhatIsDown(t *testing.T) {
	server := natstest.Start(t)
	t.Setenv("GRL_NATS", server.URL())
	policies := tempRuleFile(t, mapsPolicy)
	for command, stdout := range map[string]string{"plan": `no limit falls`, "apply": `written: 0 of 0`, "export": `^$`} {
		wantRLC(t, 1, stdout, `no history is running`, command, "--policies", policies)
	}
	wantRLC(t, 1, `^$`, `give the --data of`, "plan", "--policies", policies, "--data", t.TempDir())
	wantRLC(t, 0, `add rlc:service: 50/s`, `^$`, "apply", "--policies", tempRuleFile(t, "service: maps\nkind: fixed\nquota: 50\n"))

	server.Stop()
	for _, args := range [][]string{
		{"plan", "--policies", policies}, {"apply", "--policies", policies}, {"export", "--policies", policies},
		{"export"}, {"status"}, {"approve", "--service", "maps"},
	} {
		wantRLC(t, 1, `^$`, `connect to NATS: .*--nats`, args...)
	}
}

func TestRLCRunsAloneAndInsideStandalone(t *testing.T) {
	t.Parallel()
	policies := tempRuleFile(t, mapsPolicy)
	awaitRule := func(l *launched) {
		t.Helper()
		l.awaitReadyz(t, http.StatusOK)
		polltest.Until(t, "a rule to wait for approval", func() bool {
			_, metrics := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+"/metrics")
			return strings.Contains(metrics, `grl_rlc_rules{stage="waiting"} 1`)
		})
	}
	standalone := launchStandalone(t, steadyHistory(t, "eats"), "--policies", policies)
	awaitRule(standalone)
	if log := standalone.stderr.String(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
		t.Errorf("a healthy run complained:\n%s", log)
	}
	alone := launch(t, "rlc", "run", "--policies", policies, "--listen", anyPort, "--nats", standalone.stderr.Addr(t, "nats"))
	awaitRule(alone)
	alone.terminate(t)
	standalone.terminate(t)
}
