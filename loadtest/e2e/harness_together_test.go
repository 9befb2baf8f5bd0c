//go:build e2e

package e2e

import (
	"sync"
	"testing"
)

// together runs subtests at the same time. With t.Parallel, each would wait for
// one of the few places that all tests share.
func together(t *testing.T, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, subtest := range subtests {
		running.Go(func() { t.Run(name, subtest) })
	}
	running.Wait()
}
