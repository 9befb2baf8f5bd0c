//go:build e2e

package e2e

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// sendBatches sends batches from eats for about this many seconds, and returns
// how many of each passed.
func sendBatches(t *testing.T, proxies []proxy, size int, every time.Duration, seconds int) (passed []int) {
	c := newClient(t)
	// Opening connections would spread the first batch out. No rule limits this caller.
	c.batch(proxies, "early", size)
	for range time.Duration(seconds) * time.Second / every {
		// Each gap is timed afresh, so that a stall cannot push two batches together.
		next := time.After(every)
		passed = append(passed, c.batch(proxies, "eats", size))
		<-next
	}
	return passed
}

// batch sends requests all at once, shared evenly, and returns how many passed.
func (c *client) batch(proxies []proxy, caller string, size int) int {
	var passed atomic.Int64
	var requests sync.WaitGroup
	for i := range size {
		requests.Go(func() {
			if c.ask(proxies[i%len(proxies)].url, caller).passed {
				passed.Add(1)
			}
		})
	}
	requests.Wait()
	return int(passed.Load())
}
