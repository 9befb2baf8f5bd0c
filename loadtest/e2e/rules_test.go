//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
)

// The light tests send a quarter more than their limit, which is enough to tell
// limiting from failing open and leaves room for all of them to run at once.
const (
	lightLimit  = 200
	lightWindow = 6 // seconds
)

func capacityRule(limit int) string {
	return fmt.Sprintf("service: maps\nrules:\n  - {name: capacity, callers: [eats], limit: %d}\n", limit)
}

// overload splits the light tests' traffic unevenly between two proxies.
func overload(proxies []proxy) []load.Stream {
	return []load.Stream{stream("eats", proxies[0], "eats", 180), stream("eats", proxies[1], "eats", 70)}
}

// wantLimited sends a fresh overload, and requires the limit to hold.
func wantLimited(t *testing.T, what string, proxies []proxy) {
	t.Helper()
	const from, to = 5, 5 + lightWindow
	wantAdmitted(t, what, send(t, overload(proxies)...).stopAt(to).Series(), from, to, lightLimit)
}

func (f *fleet) wantRuleStored() {
	f.t.Helper()
	if list := grl(f.t, "rules", "list", "--nats", f.nats); !strings.Contains(list, "capacity") {
		f.t.Errorf(noExcuse+"grl rules list lacks the rule:\n%s", list)
	}
}

func TestAChangedRuleTakesEffectInTwoSeconds(t *testing.T) {
	statistical(t)
	t.Parallel()
	t.Run("in a watched file", func(t *testing.T) {
		t.Parallel()
		path := rulesFile(t, capacityRule(1000))
		f, _ := standaloneFleet(t, "--rules", path)
		lowerAndRaise(t, f, func(rules string) { writeFile(t, path, rules) })
	})
	t.Run("by grl rules apply", func(t *testing.T) {
		t.Parallel()
		f, _ := standaloneFleet(t)
		f.apply(capacityRule(1000))
		lowerAndRaise(t, f, f.apply)
	})
}

func lowerAndRaise(t *testing.T, f *fleet, change func(rules string)) {
	const bound = 2 * time.Second
	const lowerAt, raiseAt = warmUp, warmUp + 2 + lightWindow
	tr := send(t, overload(f.proxies("maps", "us/a", "eu/a"))...)

	tr.runUntil(lowerAt)
	change(capacityRule(lightLimit))
	tr.runUntil(raiseAt)
	change(capacityRule(1000))
	s := tr.stopAt(raiseAt + 4).Series()

	wantWithin(t, "from lowering the limit to the first drop", s, s.Total().FirstDrop-lowerAt*time.Second, bound)
	wantAdmitted(t, "from 2 s after lowering it", s, lowerAt+2, raiseAt, lightLimit)
	wantWithin(t, "from raising it to the last drop", s, max(0, s.Total().LastDrop-raiseAt*time.Second), bound)
}

func TestRulesSurviveARestart(t *testing.T) {
	statistical(t)
	t.Parallel()
	f, standalone := standaloneFleet(t) // with no rule file to read again
	f.apply(capacityRule(lightLimit))

	for _, stop := range []func(){standalone.kill, standalone.terminate} {
		stop()
		standalone.start()
		standalone.waitReady()
		f.wantRuleStored()
	}
	wantLimited(t, "after a crash and a clean restart", f.proxies("maps", "us/a", "eu/a"))
}
