// Package polltest lets a test wait for what happens in the background. Checks
// run on the test's own goroutine, so they may end the test themselves.
package polltest

import (
	"fmt"
	"testing"
	"time"
)

// patience is long, since only a test that fails waits it out.
const patience = 30 * time.Second

// Until waits until done returns true.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	notYet := fmt.Errorf("gave up waiting for: %s", what)
	Every(t, 5*time.Millisecond, patience, func() error {
		if done() {
			return nil
		}
		return notYet
	})
}

// Within waits until check returns nil, and fails with its last error after
// limit. It looks seldom enough for a check that asks another process.
func Within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	Every(t, 50*time.Millisecond, limit, check)
}

// Every is Within with the caller's own interval between looks.
func Every(t testing.TB, interval, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(interval)
	}
}
