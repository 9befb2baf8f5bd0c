//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/streams/polltest"
)

// eatsLimits returns rules that give eats a limit in each service.
func eatsLimits(limits map[string]int) string {
	var documents []string
	for _, service := range slices.Sorted(maps.Keys(limits)) {
		documents = append(documents, fmt.Sprintf("service: %s\nrules: [{name: capacity, callers: [eats], limit: %d}]\n", service, limits[service]))
	}
	return strings.Join(documents, "---\n")
}

// Not parallel: single seconds and batches are judged, which another test's start would upset.
func TestLimitsHoldOnUnevenTraffic(t *testing.T) {
	statistical(t)
	const seconds, failoverLimit = 15, 500
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, eatsLimits(map[string]int{
		"in-a-row": 10, "batches-at-one": 50, "batches-over-four": 50, "small-batches": 50,
		"small-limit": 10, "backing-off": 300, "failover": failoverLimit,
	})))
	var (
		inARow          = f.proxies("in-a-row", "us/a")[0]
		batchesAtOne    = f.proxies("batches-at-one", "us/a")
		batchesOverFour = f.proxies("batches-over-four", tableZones[:]...)
		smallBatches    = f.proxies("small-batches", "us/a")
		smallLimit      = f.proxies("small-limit", "us/a")[0]
		backingOff      = f.answeringIn(20*time.Millisecond).proxies("backing-off", tableZones[:]...)
		failover        = f.proxies("failover", tableZones[:]...)
	)

	// Alone, since each tenth of a second that it takes earns another request.
	t.Run("requests in a row", func(t *testing.T) {
		wantBetween(t, "passed of 100 in a row, limit 10", newClient(t).inARow(inARow.url, "eats", 100), 10, 13)
	})
	// The pauses keep one shape's start, and its batches, from slowing another's.
	together(t, map[string]func(*testing.T){
		"workers that obey Retry-After": func(t *testing.T) {
			passed := runWorkers(t, backingOff, 60, seconds, func(a answer) time.Duration { return a.retryAfter })
			wantMeanWithin(t, "60 workers that obey Retry-After", passed, firstInstant, 300, 0.05)
			wantBetween(t, "their busiest second", slices.Max(passed[firstInstant:]), 0, 360)
		},
		"batches at one proxy": func(t *testing.T) {
			time.Sleep(1500 * time.Millisecond)
			passed := sendBatches(t, batchesAtOne, 200, 2*time.Second, seconds)
			// One proxy has no first instant. The tenth either way allows for the time that a batch takes.
			wantEachBetween(t, "passed of 200 at once at one proxy, limit 50", passed, 0, 45, 55)
		},
		"batches over four proxies": func(t *testing.T) {
			time.Sleep(500 * time.Millisecond)
			passed := sendBatches(t, batchesOverFour, 200, 2*time.Second, seconds)
			wantEachBetween(t, "passed of 200 at once over four proxies, limit 50", passed, firstInstant, 0, 100)
			if slices.Max(passed[firstInstant:]) == 0 {
				t.Error("the caller is shut out")
			}
		},
		"batches within the limit": func(t *testing.T) {
			passed := sendBatches(t, smallBatches, 45, 1200*time.Millisecond, seconds)
			wantEachBetween(t, "passed of 45 at once, limit 50", passed, 0, 45, 45)
		},
		"a small limit": func(t *testing.T) {
			passed := passedEachSecond(send(t, stream("eats", smallLimit, "eats", 50)).stopAt(seconds).Series())
			// The first second may also spend the second's worth that was saved.
			wantEachBetween(t, "passed each second of 50, limit 10", passed[:seconds], 1, 8, 12)
		},
		"a proxy dies below the limit": func(t *testing.T) { playFailover(t, failover, 0.8*failoverLimit) },
	})
}

// playFailover kills a proxy that has half of the traffic, which moves to the others at once.
func playFailover(t *testing.T, proxies []proxy, rate float64) {
	const killAt, endAt = 6, 13
	victim, survivors := proxies[0], proxies[1:]
	streams := []load.Stream{{Name: "victim", Target: victim.url, Caller: "eats", Steps: load.Steady(rate/2, killAt*time.Second)}}
	for _, p := range survivors {
		share := rate / float64(len(survivors))
		steps := []load.Step{{Rate: share / 2, For: killAt * time.Second}, {Rate: share, For: time.Minute}}
		streams = append(streams, load.Stream{Name: "survivor", Target: p.url, Caller: "eats", Steps: steps})
	}
	tr := send(t, streams...)
	tr.runUntil(killAt)
	// Any sooner would fail a request, and any later it could report that its traffic has gone.
	polltest.Every(t, time.Millisecond, patience, func() error {
		if total := tr.run.Series("victim").Total(); total.Sent+total.Skipped < int(killAt*rate/2) {
			return errors.New("the proxy has not answered its last request")
		}
		return nil
	})
	victim.kill()
	wantNoDrops(t, "at 80% of the limit, with a proxy killed", tr.stopAt(endAt).Series())
}

// Not parallel: the retries come to over 2,000 a second.
func TestLimitsHoldOnEagerRetries(t *testing.T) {
	statistical(t)
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(200)))
	proxies := f.answeringIn(100*time.Millisecond).proxies("maps", tableZones[:]...)
	passed := runWorkers(t, proxies, 64, firstInstant+10, func(answer) time.Duration { return 20 * time.Millisecond })
	wantEachBetween(t, "passed each second of 64 workers that retry after 20 ms, limit 200", passed, firstInstant, 185, 215)
}
