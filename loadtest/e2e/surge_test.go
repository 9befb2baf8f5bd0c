//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
)

const surgeRules = `
service: surging
rules:
  - {name: capacity, limit: 400}
---
service: fair
rules:
  - {name: capacity, limit: 500, shed: fair}
---
service: tiered
rules:
  - name: capacity
    limit: 500
    priority:
      - callers: [dispatch]
`

func TestSurgesAndShedding(t *testing.T) {
	statistical(t)
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, surgeRules))
	fourProxies := func(t *testing.T, service string) []proxy {
		proxies := f.proxies(service, "us/a", "us/a", "us/b", "eu/a")
		waitFailingOpen(t, proxies, 0)
		return proxies
	}
	// spread sends one caller's steps through all the proxies, in equal parts.
	spread := func(proxies []proxy, caller string, steps ...load.Step) (streams []load.Stream) {
		for i := range steps {
			steps[i].Rate /= float64(len(proxies))
		}
		for _, p := range proxies {
			streams = append(streams, load.Stream{Name: caller, Target: p.url, Caller: caller, Steps: steps})
		}
		return streams
	}
	seconds := func(rate float64, n int) load.Step {
		return load.Step{Rate: rate, For: time.Duration(n) * time.Second}
	}

	t.Run("a surge leaks little, and drops end with it", func(t *testing.T) {
		const limit, surgeEnds = 400, 9 * time.Second
		s := send(t, spread(fourProxies(t, "surging"), "eats", seconds(200, 4), seconds(3000, 5), seconds(200, 3))...).stopAt(12).Series()
		excess := 0.0
		for _, second := range s {
			excess += max(0, float64(second.OK)-limit) / limit
		}
		t.Logf("excess: %.2f limit-seconds", excess)
		if excess > 3 || s.Window(0, 4).Dropped > 0 {
			t.Errorf("want at most 3 limit-seconds of excess, and no drop before the surge\n%s", s)
		}
		wantWithin(t, "last drop after the surge", s, max(0, s.Total().LastDrop-surgeEnds), time.Second)
	})

	t.Run("fair shedding takes from the heaviest caller", func(t *testing.T) {
		proxies := fourProxies(t, "fair")
		var streams []load.Stream
		for caller, rate := range map[string]float64{"heavy": 2500, "medium": 150, "light": 50} {
			streams = append(streams, spread(proxies, caller, seconds(rate, 60))...)
		}
		report := send(t, streams...).stopAt(warmUp + 15)
		for caller, want := range map[string]float64{"heavy": 300, "medium": 150, "light": 50} {
			wantAdmitted(t, caller, report.Series(caller), warmUp, warmUp+15, want)
		}
	})

	t.Run("a protected tier within the limit loses nothing", func(t *testing.T) {
		proxies := fourProxies(t, "tiered")
		flood := spread(proxies, "batch", seconds(50, 2), seconds(1500, 60))
		report := send(t, append(flood, spread(proxies, "dispatch", seconds(300, 60))...)...).stopAt(warmUp + 10)
		wantNoDrops(t, "dispatch", report.Series("dispatch"))
		wantAdmitted(t, "all callers", report.Series(), warmUp, warmUp+10, 500)
	})
}
