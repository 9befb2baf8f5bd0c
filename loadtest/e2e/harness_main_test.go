//go:build e2e

package e2e

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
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
