//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// emptyStore deletes the JetStream folder of a server that is not running.
func emptyStore(t *testing.T, server *process) {
	t.Helper()
	for _, arg := range server.args {
		if quoted, ok := strings.CutPrefix(arg, "NATS_DATA="); ok {
			dir, err := strconv.Unquote(quoted)
			must(t, err)
			must(t, os.RemoveAll(dir))
			return
		}
	}
	t.Fatalf("%s has no store", server)
}

// smallDisk moves a history to a tmpfs until the test ends. Only root can mount
// one, so for others a limit on the size of its files stands in.
func smallDisk(t *testing.T, history *member) (fill, free func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		limit := func(size string) {
			output(t, command(t, "prlimit", "--pid", strconv.Itoa(history.cmd.Process.Pid), "--fsize="+size+":"))
		}
		return func() { limit("0") }, func() { limit("unlimited") }
	}
	const size = 16 << 20
	history.terminate()
	output(t, command(t, "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", size), "tmpfs", history.data))
	t.Cleanup(func() {
		history.terminate()
		output(t, command(history.process.t, "umount", history.data))
		history.start()
	})
	history.start()
	history.waitReady()
	history.terminate() // which removes the write-ahead log, whose space would be used again
	history.start()
	ballast := filepath.Join(history.data, "ballast")
	return func() {
		if err := os.WriteFile(ballast, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("the disk is not full: %v", err)
		}
	}, func() { must(t, os.Remove(ballast)) }
}

// Go reads the clock without libc, and Linux has one wall clock for all processes.
// So a second grl is built with this in its time package. The signals step its
// wall clock and leave its monotonic one, as NTP would.
const (
	clockAhead, clockBack = syscall.SIGUSR1, syscall.SIGUSR2

	clockRead    = "sec, nsec, mono := runtimeNow()\n"
	clockSkewed  = clockRead + "sec += Skew.Load()\n"
	clockSkew    = "package time\nimport \"sync/atomic\"\nvar Skew atomic.Int64\n"
	clockSignals = `package main
import ("os"; "os/signal"; "syscall"; "time")
func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for s := range signals {
			time.Skew.Add(map[os.Signal]int64{syscall.SIGUSR1: 60, syscall.SIGUSR2: -60}[s])
		}
	}()
}`
)

// buildSkewable takes minutes the first time, since nearly everything imports time.
func buildSkewable(t *testing.T) string {
	t.Helper()
	dir, pkg := t.TempDir(), filepath.Join(strings.TrimSpace(output(t, command(t, "go", "env", "GOROOT"))), "src", "time")
	source, err := os.ReadFile(filepath.Join(pkg, "time.go"))
	must(t, err)
	var overlay struct{ Replace map[string]string }
	overlay.Replace = map[string]string{}
	for path, text := range map[string]string{
		filepath.Join(pkg, "time.go"):   strings.Replace(string(source), clockRead, clockSkewed, 1),
		filepath.Join(pkg, "skew.go"):   clockSkew,
		"../../services/grl/signals.go": clockSignals,
	} {
		overlay.Replace[path] = filepath.Join(dir, filepath.Base(path))
		writeFile(t, overlay.Replace[path], text)
	}
	encoded, err := json.Marshal(overlay)
	must(t, err)
	writeFile(t, filepath.Join(dir, "overlay.json"), string(encoded))
	build := command(t, "nice", "go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", dir, module+"/services/grl")
	build.Dir, build.Env = "", append(build.Env, "GOMAXPROCS=")
	output(t, build)
	return filepath.Join(dir, "grl")
}

// wantSkew reads a process's clock from the date on its answers.
func wantSkew(t *testing.T, p *process, want time.Duration) {
	t.Helper()
	resp, err := adminClient.Get("http://" + p.admin + "/healthz")
	must(t, err)
	defer resp.Body.Close()
	date, err := http.ParseTime(resp.Header.Get("Date"))
	must(t, err)
	if got := time.Until(date); (got - want).Abs() > 2*time.Second {
		t.Errorf("%s: its clock is off by %v, not %v", p, got, want)
	}
}
