package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

const blockEats = `service: maps
rules:
  - name: no-eats
    callers: [eats]
    limit: 0
`

// launchStandalone runs on free ports. A later flag overrides an earlier one.
func launchStandalone(t *testing.T, data string, args ...string) *launched {
	return launch(t, append([]string{"standalone", "--data", data,
		"--listen", anyPort, "--nats-listen", anyPort, "--monitor-listen", anyPort}, args...)...)
}

// awaitBlock sends requests through a new limiter until blockEats reaches it.
func awaitBlock(t *testing.T, url string) {
	t.Helper()
	limiter, err := enforcement.New(enforcement.Config{NATS: url, Zone: "us/a"})
	if err != nil {
		t.Fatal(err)
	}
	defer limiter.Close()
	polltest.Until(t, "the rule to drop a request", func() bool {
		d := limiter.Decide(enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode"})
		return !d.Allowed && d.Rule == "no-eats"
	})
}

func TestStandaloneEnforcesAFileAndKeepsItsRulesAcrossARestart(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	for _, args := range [][]string{{"--rules", tempRuleFile(t, blockEats)}, {"--monitor-listen="}} {
		l := launchStandalone(t, data, args...)
		awaitBlock(t, l.stderr.Addr(t, "nats"))
		l.awaitReadyz(t, http.StatusOK)
		for path, want := range map[string]string{"/": "/readyz", "/metrics": "grl_controller_"} {
			if _, body := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+path); !strings.Contains(body, want) {
				t.Errorf("%s lacks %q:\n%s", path, want, body)
			}
		}
		l.terminate(t)
		if log := l.stderr.String(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
			t.Errorf("a healthy run complained:\n%s", log)
		}
	}
}

func TestStandaloneRefusesToStart(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	other := launchStandalone(t, data)
	taken := other.stderr.Addr(t, "nats")

	launchStandalone(t, data).expectFailure(t, "is in use by another process")
	for _, flag := range []string{"--listen", "--nats-listen", "--monitor-listen"} {
		launchStandalone(t, t.TempDir(), flag, taken).expectFailure(t, taken+": bind:")
	}
	launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, blockEats+"    scoop: global\n")).expectFailure(t, ".yaml:6")
	launchStandalone(t, t.TempDir(), "--rules", "absent.yaml").expectFailure(t, "absent.yaml")
	other.terminate(t)
}

func TestRolesRunAloneAndWaitForNATS(t *testing.T) {
	t.Parallel()
	nats := natstest.Start(t)
	nats.Stop()
	var roles []*launched
	for _, args := range []string{"controller --region US", "aggregator --zone us/a --shard 0/2", "aggregator --zone us/a --shard 1/2"} {
		words := strings.Fields(fmt.Sprintf("%s --listen %s --nats %s", args, anyPort, nats.URL()))
		l := launch(t, words...)
		if body := l.awaitReadyz(t, http.StatusServiceUnavailable); !strings.HasPrefix(body, words[0]+": ") || !strings.Contains(body, "NATS") {
			t.Errorf("%s with NATS down: /readyz = %q", args, body)
		}
		roles = append(roles, l)
	}

	nats.Restart()
	if apply := launch(t, "rules", "apply", tempRuleFile(t, blockEats), "--no-preview", "--nats", nats.URL()); apply.wait() != 0 {
		t.Fatal(&apply.stderr)
	}
	awaitBlock(t, nats.URL())
	for _, l := range roles {
		l.awaitReadyz(t, http.StatusOK)
		l.terminate(t)
	}
}
