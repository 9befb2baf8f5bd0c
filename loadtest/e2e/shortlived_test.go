//go:build e2e

package e2e

import (
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
)

func TestLimitsHoldOnShortLivedLimiters(t *testing.T) {
	statistical(t)
	t.Parallel()
	const limit = 20
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, eatsLimits(map[string]int{"named": limit, "unnamed": limit})))
	together(t, map[string]func(*testing.T){
		"with Services": func(t *testing.T) {
			wantMeanWithin(t, "passed of 100 a second", runShortLived(t, f, "named", []string{"named"}), firstInstant, limit, 0.2)
		},
		"without Services": func(t *testing.T) {
			wantMeanWithin(t, "passed of 100 a second", runShortLived(t, f, "unnamed", nil), firstInstant, limit, 0.2)
		},
	})
}

// runShortLived starts 20 limiters a second, each of which decides 5 requests in
// 200 ms and closes. It returns how many passed in each second.
func runShortLived(t *testing.T, f *fleet, service string, configured []string) []int {
	const startEvery, requests, life = time.Second / 20, 5, 200 * time.Millisecond
	passed := newSecondCounts(firstInstant + 10)
	var living sync.WaitGroup
	for i := 0; passed.running(); i++ {
		living.Go(func() {
			l, err := f.newLimiter(tableZones[i%len(tableZones)], configured...)
			if err != nil {
				t.Errorf(noExcuse+"starting a limiter: %v", err)
				return
			}
			for range requests {
				if l.Decide(enforcement.Request{Service: service, Caller: "eats"}).Allowed {
					passed.add(time.Now())
				}
				time.Sleep(life / requests)
			}
			if err := l.Close(); err != nil {
				t.Errorf(noExcuse+"closing a limiter: %v", err)
			}
		})
		time.Sleep(time.Duration(i+1)*startEvery - time.Since(passed.began))
	}
	living.Wait()
	return passed.counts
}
