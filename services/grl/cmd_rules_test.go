package main

import (
	"testing"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
)

const exampleRules = "../../deploy/rules"

func wantRules(t *testing.T, args []string, status int, stdout, stderr string) {
	t.Helper()
	wantRun(t, append([]string{"rules"}, args...), status, stdout, stderr)
}

func tempRuleFile(t *testing.T, text string) string {
	t.Helper()
	return apptest.TempFile(t, "rules.yaml", text)
}

func TestRulesCheck(t *testing.T) {
	wantRules(t, []string{"check", exampleRules}, 0, `web +web-total +\* +\* +10/s +global +enforce`, `^$`)
	wantRules(t, []string{"check", "../../deploy/rules-reference"}, 0, `(?s) 50/s +zonal +enforce +per=caller enforce_in=eu.* 0/s .*\(no rules\)`, `^$`)
	wantRules(t, []string{"check", exampleRules, "--json"}, 0, `^{"valid":true,"services":\[{"service":"web","rules":\[{"name":"web-total","limit":10,`, `^$`)

	bad := tempRuleFile(t, "service: web\nrules:\n- name: a\n  limit: 2/min\n  mod: shadow\n")
	wantRules(t, []string{"check", bad}, 1, `^$`, `rules.yaml:4: limit: .*write quota in place of limit.*\n.*rules.yaml:5: unknown key "mod"`)
	wantRules(t, []string{"check", bad, "--json"}, 1, `^{"valid":false,"problems":\[{"file":".*","line":4,"cause":"limit: `, `not valid`)
	wantRules(t, []string{"check", t.TempDir()}, 1, `^$`, `no .yaml or .yml files`)
	wantRules(t, []string{"check", "missing.yaml"}, 1, `^$`, `missing.yaml: no such file`)
}

func TestRulesApplyAndList(t *testing.T) {
	server := natstest.Start(t)
	t.Setenv("GRL_NATS", server.URL())
	t.Setenv("GRL_PREVIEW", "false")
	wantRules(t, []string{"list"}, 0, `^$`, `No rules`)
	wantRules(t, []string{"list", "--json"}, 0, `^{"services":\[\]}\n$`, `^$`)

	wantRules(t, []string{"apply", exampleRules, "--author", "ana\x1b", "--reason", "launch"}, 0, `^web: added web-total, batch-jobs\n  \+ batch-jobs: callers \[batch\], limit 2/s\n  \+ web-total: limit 10/s\n$`, `^$`)
	wantRules(t, []string{"apply", exampleRules}, 0, `^web: unchanged\n$`, `^$`)
	wantRules(t, []string{"list"}, 0, `web +batch-jobs +batch +\* +2/s +global +enforce +- +file +\d{4}-\S+Z +ana\\x1b`, `^$`)
	wantRules(t, []string{"list", "--json"}, 0, `"source":"file","changed":"\d{4}-.*"reason":"launch"`, `^$`)
	wantRules(t, []string{"list", "--service", "other"}, 0, `^$`, `No rules`)

	const lower = "service: web\nrules: [{name: web-total, limit: 5}]\n"
	wantRules(t, []string{"apply", tempRuleFile(t, lower+"---\nservice: other\n")}, 1, `^$`, `(?s)nothing was applied.*rules.yaml:4: rules is missing`)
	wantRules(t, []string{"apply", tempRuleFile(t, lower), "--json"}, 0,
		`^{"services":\[{"service":"web","changed":\["web-total"\],"removed":\["batch-jobs"\],"revision":2,"edits":.*"applied":true}`, `^$`)

	server.Stop()
	wantRules(t, []string{"list"}, 1, `^$`, `connect to NATS: .*--nats`)
	wantRules(t, []string{"apply", exampleRules}, 1, `^$`, `connect to NATS: .*--nats`)
}

func TestRulesPruneAndTestInJSON(t *testing.T) {
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_PREVIEW", "false")
	const web = "service: web\nrules: [{name: total, limit: 5}]\n"
	both, one := tempRuleFile(t, web+"---\nservice: api\nrules: [{name: total, limit: 5}]\n"), tempRuleFile(t, web)
	wantRules(t, []string{"diff", both, "--exit-code"}, exitDiffers, `would add`, `differ`)
	wantRules(t, []string{"apply", both, "--origin", "team"}, 0, `api: added`, `^$`)
	wantRules(t, []string{"apply", t.TempDir(), "--origin", "team", "--prune"}, exitFailure, `^$`, `no .yaml or .yml files`)
	wantRules(t, []string{"diff", one, "--origin", "team", "--json"}, 0, `"origin":"team","left_behind":\[{"service":"api","rules":\["total"\]}\],"applied":false`, `^$`)
	wantRules(t, []string{"apply", one, "--origin", "team", "--prune", "--json"}, 0, `"service":"api","removed":\["total"\].*"pruned":true`, `^$`)

	test := apptest.TempFile(t, "test.yaml", "rules: "+one+"\ntests: [{name: six, send: {requests: 6, expect: admitted}}]\n")
	wantRules(t, []string{"test", test, "--json"}, exitFailure,
		`^{"passed":false,"tests":\[{"name":"six",.*"position":".*test.yaml:2","cause":"admitted: want all, got 5"`, `1 of 1 tests failed`)
	wantRules(t, []string{"test", t.TempDir()}, exitFailure, `^$`, `no .yaml or .yml files`)
}
