//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/tour"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

const approvalPolicy = `service: maps
generate: [caller]
rollout: {soak: 0s, approval: true}
`

// tide returns a trace of four weeks up to now, whose days each reach peak a second.
func tide(peak float64) string {
	const row = 30 * time.Minute
	trace := "time,requests\n"
	end := time.Now().UTC().Truncate(row)
	for at := end.AddDate(0, 0, -28); at.Before(end); at = at.Add(row) {
		rate := peak * (0.6 + 0.4*math.Cos(2*math.Pi*float64(at.Hour())/24))
		trace += fmt.Sprintf("%s,%.0f\n", at.Format(time.RFC3339), rate*row.Seconds())
	}
	return trace
}

// storedRules returns the rules that one source owns.
func (f *fleet) storedRules(source rulestore.Source) (rules []rulestore.Entry) {
	f.t.Helper()
	var list struct {
		Services []struct{ Rules []rulestore.Entry }
	}
	must(f.t, json.Unmarshal([]byte(grl(f.t, "rules", "list", "--json", "--nats", f.nats)), &list))
	for _, s := range list.Services {
		rules = append(rules, s.Rules...)
	}
	return slices.DeleteFunc(rules, func(e rulestore.Entry) bool { return e.Source != source })
}

func TestFromImportedHistoryToADroppedSurge(t *testing.T) {
	statistical(t)
	t.Parallel()
	const peak, limit, surge = 100, 120, 200 // the default headroom is a fifth
	data, files := t.TempDir(), t.TempDir()
	policies, trace := filepath.Join(files, "policies.yaml"), filepath.Join(files, "trace.csv")
	writeFile(t, policies, approvalPolicy)
	writeFile(t, trace, tide(peak))
	for _, caller := range []string{"eats", "rides"} {
		grl(t, "history", "import", trace, "--data", data, "--service", "maps", "--caller", caller, "--procedure", "/geocode")
	}
	token := filepath.Join(files, "token")
	writeFile(t, token, "a-token-for-this-test-only\n")
	f, standalone := standaloneFleet(t, "--data", data, "--console-token-file", token)
	f.apply("service: maps\nrules: [{name: by-hand, callers: [batch], limit: 7}]\n")
	byHand := f.storedRules(rulestore.SourceFile)
	rlc := func(args ...string) string {
		return grl(t, slices.Concat([]string{"rlc"}, args, []string{"--nats", f.nats})...)
	}

	if plan := rlc("plan", "--policies", policies); !strings.Contains(plan, "120/s") || !strings.Contains(plan, "peak of 100/s") {
		t.Fatalf("the plan lacks the limit, or the peak that explains it:\n%s", plan)
	}
	if rules := f.storedRules(rulestore.SourceRLC); len(rules) > 0 {
		t.Fatalf("planning stored %+v", rules)
	}
	rlc("apply", "--policies", policies)

	proxies := f.proxies("maps", "us/a")
	sendSurge := func() *traffic {
		return send(t, stream("eats", proxies[0], "eats", surge, "/geocode"), stream("rides", proxies[0], "rides", 30, "/geocode"))
	}
	shadowDropped := func(caller string) float64 {
		return proxies[0].metric("grl_requests_total", labels{"caller": caller, "outcome": "shadow_dropped"})
	}
	tr := sendSurge()
	tr.runUntil(1)
	polltest.Within(t, patience, func() error {
		if n := shadowDropped("eats"); n < surge-limit {
			return fmt.Errorf("%g of the surge were shadow-dropped", n)
		}
		return nil
	})
	wantNoDrops(t, "in shadow", tr.stopAt(secondAfter(tr.now())).Series())
	if n := shadowDropped("rides"); n > 0 {
		t.Errorf("%g ordinary requests were shadow-dropped", n)
	}

	// A part of its first second alone would be small enough to pass for a peak, or to do no harm.
	polltest.Within(t, patience, func() error {
		out, _ := command(t, binary, "history", "export", "--data", data, "--service", "maps", "--from", "1m").CombinedOutput() // fails until it has any
		if !regexp.MustCompile(`eats,/geocode,(19|2\d)\d,.*,1\n`).Match(out) {
			return fmt.Errorf("history lacks a whole second of the surge:\n%s", out)
		}
		return nil
	})

	// It comes back with the configurator inside, which ends the soak and waits for a person.
	standalone.kill()
	standalone.args = append(standalone.args, "--policies", policies)
	standalone.start()
	standalone.waitReady()
	polltest.Within(t, patience, func() error {
		if status := rlc("status", "--json"); strings.Count(status, `"stage":"waiting"`) != 2 {
			return fmt.Errorf("want both rules waiting for approval: %s", status)
		}
		return nil
	})
	if status := rlc("status"); !regexp.MustCompile(`limit of 120/s would have dropped .* from "eats"`).MatchString(status) || strings.Contains(status, `from "rides"`) {
		t.Errorf("whoever approves should be shown whom the surge would have hurt:\n%s", status)
	}
	t.Run("the console's dialog", func(t *testing.T) {
		b := openBrowser(t, "http://"+standalone.admin+"/#/shadow")
		b.await("main", "awaits approval")
		b.activate(`[aria-label="Approve rlc:caller:eats"]`)
		b.await("dialog[open]", `Left out as a surge.*limit of 120/s would have dropped .* from "eats".*imported means`)
	})
	rlc("approve", "--service", "maps")
	standalone.terminate()
	standalone.start()
	standalone.waitReady()

	waitFailingOpen(t, proxies, 0)
	const from, to = 5, 5 + lightWindow
	report := sendSurge().stopAt(to)
	wantAdmitted(t, "the surge, once approved", report.Series("eats"), from, to, limit)
	wantNoDrops(t, "ordinary traffic beside it", report.Series("rides"))

	if after := f.storedRules(rulestore.SourceFile); len(after) != 1 || !reflect.DeepEqual(after, byHand) {
		t.Errorf(noExcuse+"a person's rule went from %+v to %+v", byHand, after)
	}
}

func TestTheConfiguratorsDemo(t *testing.T) {
	statistical(t)
	t.Parallel()
	cmd, scratch := command(t, binary, "rlc", "demo", "--json"), t.TempDir()
	// A reader's own settings must not reach the demo's parts.
	cmd.Env = append(cmd.Env, "TMPDIR="+scratch, "GRL_RULES=absent.yaml", "GRL_DATA=absent")
	var report tour.Report
	must(t, json.Unmarshal([]byte(output(t, cmd)), &report))
	t.Logf("%+v", report)

	if len(report.Shadow) != 2 || len(report.Enforced) != 2 {
		t.Fatal("want a surge and ordinary traffic, each in shadow and enforced")
	}
	if surge := report.Shadow[0]; surge.Dropped > 0 || surge.ShadowDropped == 0 {
		t.Error("in shadow, the surge should be counted and served")
	}
	// The busiest ordinary rate is 80. Had the attack in history taught anything, all would be served.
	if surge := report.Enforced[0]; surge.Served < 70 || surge.Served > 130 {
		t.Error("once approved, the surge should be held near 96 a second")
	}
	if ordinary := report.Enforced[1]; ordinary.Served == 0 || ordinary.Dropped+ordinary.ShadowDropped > 0 {
		t.Error("ordinary traffic should pass")
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("it left %v behind (%v)", left, err)
	}
}
