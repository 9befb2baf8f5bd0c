//go:build e2e

package e2e

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const module = "github.com/grl/grl"

// binary is grl, installed outside the checkout.
var binary string

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, and two cores carry four of them. Heavier
	// ones run alone: on a saturated machine the figures mean nothing.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "grl-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	install := exec.Command("go", "install", module+"/services/grl")
	install.Env = append(os.Environ(), "GOBIN="+dir)
	if out, err := install.CombinedOutput(); err != nil {
		_ = os.RemoveAll(dir)
		log.Fatalf("installing grl: %v\n%s", err, out)
	}
	binary = filepath.Join(dir, "grl")
	m.Run()
	_ = os.RemoveAll(dir)
}

// eventually waits until check returns nil, and fails with its last error.
func eventually(t testing.TB, within time.Duration, check func() error) {
	t.Helper()
	poll(t, 50*time.Millisecond, within, check)
}

// asSoonAs is eventually for a test that must act in the moment that check passes.
func asSoonAs(t testing.TB, check func() error) {
	t.Helper()
	poll(t, time.Millisecond, patience, check)
}

func poll(t testing.TB, every, within time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(within)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", within, err)
		}
		time.Sleep(every)
	}
}

// writeFile replaces a file in one step, as a deployment tool would.
func writeFile(t testing.TB, path, text string) {
	t.Helper()
	draft := filepath.Join(t.TempDir(), "draft")
	must(t, os.WriteFile(draft, []byte(text), 0o600))
	must(t, os.Rename(draft, path))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
