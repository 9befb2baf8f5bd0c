//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// storeOf returns a NATS server's JetStream folder.
func storeOf(t *testing.T, server *process) string {
	t.Helper()
	for _, arg := range server.args {
		if quoted, ok := strings.CutPrefix(arg, "NATS_DATA="); ok {
			dir, err := strconv.Unquote(quoted)
			must(t, err)
			return dir
		}
	}
	t.Fatalf("%s has no store", server)
	return ""
}

// emptyStore deletes the JetStream folder of a server that is not running.
func emptyStore(t *testing.T, server *process) {
	t.Helper()
	must(t, os.RemoveAll(storeOf(t, server)))
}

func flipBit(data []byte) []byte   { data[len(data)/2] ^= 0x10; return data }
func cutInHalf(data []byte) []byte { return data[:len(data)/2] }

// damageFiles edits each file that matches a pattern, of which there must be some.
func damageFiles(t *testing.T, pattern string, edit func([]byte) []byte) {
	t.Helper()
	files, err := filepath.Glob(pattern)
	must(t, err)
	damaged := 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		if len(data) > 0 {
			must(t, os.WriteFile(file, edit(data), 0o600))
			damaged++
		}
	}
	if damaged == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
}

// blocksOf is the pattern of the files with a stream's messages.
func blocksOf(dir, stream string) string {
	return filepath.Join(dir, "jetstream", "*", "streams", stream, "msgs", "*.blk")
}

// smallDisk moves a process's folder to an empty tmpfs until the test ends. Only
// root can mount one, so for others a limit on the size of its files stands in.
func smallDisk(t *testing.T, p *process, dir string) (fill, free func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		limit := func(size string) {
			output(t, command(t, "prlimit", "--pid", strconv.Itoa(p.cmd.Process.Pid), "--fsize="+size+":"))
		}
		return func() { limit("0") }, func() { limit("unlimited") }
	}
	const size = 32 << 20
	p.terminate()
	output(t, command(t, "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", size), "tmpfs", dir))
	t.Cleanup(func() {
		stop, goOn := p.terminate, p.start
		if p.t == testing.TB(t) { // The process ends with this test.
			stop, goOn = p.kill, func() {}
		}
		stop()
		output(t, exec.Command("umount", dir)) //nolint:noctx // The test's context has ended.
		goOn()
	})
	p.start()
	p.waitReady()
	p.terminate() // which removes history's write-ahead log, whose space would be used again
	p.start()
	p.waitReady()
	ballast := filepath.Join(dir, "ballast")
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
