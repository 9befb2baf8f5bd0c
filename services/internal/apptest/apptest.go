// Package apptest helps a test to follow a process from the outside: by its
// output and its HTTP endpoints.
package apptest

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/streams/polltest"
)

// Patience is how long a test waits for an answer.
const Patience = 15 * time.Second

// Get returns the status and the body at url.
func Get(t testing.TB, url string) (int, string) {
	t.Helper()
	resp, err := (&http.Client{Timeout: Patience}).Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(body)
}

// Output collects a stream that is read while it is written.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Await waits for a match of pattern, and returns its last group.
func (o *Output) Await(t testing.TB, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	defer func() {
		if match == nil {
			t.Logf("output so far:\n%s", o)
		}
	}()
	polltest.Until(t, pattern, func() bool {
		match = re.FindStringSubmatch(o.String())
		return match != nil
	})
	return match[len(match)-1]
}

// Addr waits for the log to give the address of the named listener.
func (o *Output) Addr(t testing.TB, listener string) string {
	t.Helper()
	return o.Await(t, "listener="+listener+` addr=(\S+)`)
}

// TempFile writes text to a file of this name, in a folder of its own.
func TempFile(t testing.TB, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// LiveHeap returns the bytes that survive a collection.
func LiveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
