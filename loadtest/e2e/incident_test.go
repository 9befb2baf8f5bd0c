//go:build e2e

package e2e

import (
	"encoding/json"
	"testing"
	"time"
)

func TestAThrottleBitesInASecondAndEndsByItself(t *testing.T) {
	statistical(t)
	t.Parallel()
	const lasts = 1 + lightWindow
	f, _ := standaloneFleet(t)
	proxies := f.proxies("maps", "us/a", "eu/a")
	tr := send(t, append(overload(proxies), stream("rides", proxies[0], "rides", 20))...)

	tr.runUntil(warmUp)
	typed := tr.now()
	var printed struct {
		Services []struct {
			Edits   []struct{ After struct{ Expires time.Time } }
			Preview struct{ After struct{ Dropped float64 } }
		}
	}
	must(t, json.Unmarshal([]byte(grl(t, "throttle", "--service", "maps", "--caller", "eats",
		"--limit", "200", "--for", (lasts*time.Second).String(), "--json", "--nats", f.nats)), &printed))
	ends := printed.Services[0].Edits[0].After.Expires.Sub(tr.run.Started)
	report := tr.stopAt(warmUp + lasts + 3)

	s := report.Series("eats")
	wantWithin(t, "from the command's start to the first drop", s, s.Total().FirstDrop-typed, time.Second)
	wantAdmitted(t, "while it lasts", s, warmUp+1, warmUp+lasts, lightLimit)
	wantWithin(t, "from its end to the last drop", s, max(0, s.Total().LastDrop-ends), 1500*time.Millisecond)
	wantNoDrops(t, "another caller", report.Series("rides"))
	if got := printed.Services[0].Preview.After.Dropped; got < 25 || got > 75 {
		t.Errorf("the command foretold %.0f drops a second, of 250 offered against 200", got)
	}
}

func TestARollbackRestoresTheEarlierLimit(t *testing.T) {
	statistical(t)
	t.Parallel()
	const rollbackAt = warmUp + 1
	f, _ := standaloneFleet(t)
	f.apply(capacityRule(lightLimit))
	f.apply(capacityRule(0))
	tr := send(t, overload(f.proxies("maps", "us/a", "eu/a"))...)

	tr.runUntil(rollbackAt)
	grl(t, "rules", "rollback", "--service", "maps", "--nats", f.nats)
	s := tr.stopAt(rollbackAt + 2 + lightWindow).Series()

	if w := s.Window(warmUp, rollbackAt); w.OK > 0 || w.Dropped == 0 {
		t.Errorf("the mistaken block was not in force\n%s", s)
	}
	wantAdmitted(t, "from 2 s after the rollback", s, rollbackAt+2, rollbackAt+2+lightWindow, lightLimit)
}
