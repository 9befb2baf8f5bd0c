package main

import (
	"encoding/csv"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/streams/polltest"
)

const twoRules = `service: maps
rules:
  - {name: each-caller, limit: 20, per: caller}
  - {name: plan, quota: 45/year}
`

func TestEveryCallersDropsAndTheirRulesOutlastARestart(t *testing.T) {
	t.Parallel()
	data, began := t.TempDir(), time.Now().UTC().Format(time.RFC3339)
	first := launchStandalone(t, data, "--rules", tempRuleFile(t, twoRules))
	first.awaitReadyz(t, 200)
	url := first.stderr.Addr(t, "nats")
	limiter, err := enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Services: []string{"maps"}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	polltest.Until(t, "the rules to arrive", func() bool { return limiter.QuotaAttributes("maps") != nil })
	want := map[[2]string]int{}
	for range 60 {
		for _, caller := range []string{"eats", "rides", "batch"} {
			if a := limiter.Check(t.Context(), enforcement.Request{Service: "maps", Caller: caller, Procedure: "/geocode"}, nil); !a.Allowed {
				want[[2]string{caller, a.Rule}]++
			}
		}
		limiter.Decide(enforcement.Request{Service: "maps", Caller: "warm", Procedure: "/geocode"})
	}
	if err := limiter.Close(); err != nil {
		t.Fatal(err)
	}
	wantRun(t, []string{"throttle", "--nats", url, "--service", "maps", "--caller", "eats", "--limit", "3", "--for", "1h", "--no-preview"}, 0, ``, ``)
	first.terminate(t)

	second := launchStandalone(t, data, "--rules", tempRuleFile(t, "service: maps\nrules: []"))
	second.awaitReadyz(t, 200)
	url = second.stderr.Addr(t, "nats")
	var exported strings.Builder
	polltest.Until(t, "history to answer", func() bool {
		return run(t.Context(), []string{"history", "export", "--nats", url, "--service", "maps", "--by-rule"}, &exported, new(strings.Builder)) == 0
	})
	lines, err := csv.NewReader(strings.NewReader(exported.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	got := map[[2]string]int{}
	for _, l := range lines[1:] {
		if dropped, _ := strconv.Atoi(l[5]); dropped > 0 && l[1] != "warm" {
			got[[2]string{l[1], l[8]}] += dropped
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("exported drops %v, and answered %v", got, want)
	}
	explained := wantRun(t, []string{"rules", "explain", "--nats", url, "--service", "maps", "--at", began, "--for", "10m"}, 0, `(?s)each-caller .* 20/s .*plan .*45/year.* 3/s .*warm .* each-caller=`, `^$`)
	for key, n := range want {
		if !regexp.MustCompile(fmt.Sprintf(`\n%s +/geocode +60 .*\b%s=%d\b`, key[0], key[1], n)).MatchString(explained) {
			t.Errorf("want %d drops of %v in\n%s", n, key, explained)
		}
	}
	wantRun(t, []string{"rules", "explain", "--nats", url, "--service", "maps", "--at", "2d"}, 0, `no rule that matched then.\n\nHistory has no such traffic then`, `^$`)
	wantRun(t, []string{"rules", "explain", "--nats", url, "--service", "mpas", "--at", "1m"}, 1, `^$`, `no service "mpas"; it has maps`)
}
