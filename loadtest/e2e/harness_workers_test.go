//go:build e2e

package e2e

import (
	"sync"
	"testing"
	"time"
)

// runWorkers is a closed loop: each worker of eats waits for its answer, and
// after a refusal for backOff too, and then asks the next proxy. It returns how
// many passed of the requests sent in each second.
func runWorkers(t *testing.T, proxies []proxy, workers, seconds int, backOff func(answer) time.Duration) []int {
	c, passed := newClient(t), newSecondCounts(seconds)
	var working sync.WaitGroup
	for worker := range workers {
		working.Go(func() {
			for turn := worker; passed.running(); turn++ {
				sent := time.Now()
				got := c.ask(proxies[turn%len(proxies)].url, "eats")
				if got.passed {
					passed.add(sent)
				} else {
					time.Sleep(backOff(got))
				}
			}
		})
	}
	working.Wait()
	return passed.counts
}
