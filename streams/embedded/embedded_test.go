package embedded_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/streams/embedded"
)

func start(t *testing.T, cfg embedded.Config) *embedded.Server {
	t.Helper()
	s, err := embedded.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestDefaultsToLoopbackWithNoMonitoring(t *testing.T) {
	s := start(t, embedded.Config{DataDir: filepath.Join(t.TempDir(), "not", "yet")})
	if !strings.HasPrefix(s.URL(), "nats://127.0.0.1:") || s.MonitorAddr() != "" {
		t.Errorf("URL = %q, MonitorAddr = %q", s.URL(), s.MonitorAddr())
	}
	nc, err := nats.Connect(s.URL())
	if err != nil {
		t.Fatal(err)
	}
	nc.Close()
}

func TestPortZeroPicksFreePorts(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		s := start(t, embedded.Config{Listen: "127.0.0.1:0", MonitorListen: "127.0.0.1:0", DataDir: t.TempDir()})
		seen[s.Addr()], seen[s.MonitorAddr()] = true, true
		resp, err := http.Get("http://" + s.MonitorAddr() + "/healthz")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			t.Errorf("monitoring answered %s", resp.Status)
		}
	}
	if len(seen) != 4 {
		t.Errorf("addresses = %v, want four", seen)
	}
}

func TestFailureNamesItsCauseAndFreesTheFolder(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	inUse := taken.Addr().String() + ": bind:"
	for name, tc := range map[string]struct {
		cfg  embedded.Config
		want string
	}{
		"client port in use":  {embedded.Config{DataDir: dir, Listen: taken.Addr().String()}, inUse},
		"monitor port in use": {embedded.Config{DataDir: dir, MonitorListen: taken.Addr().String()}, inUse},
		"no port":             {embedded.Config{DataDir: dir, Listen: "127.0.0.1"}, "missing port"},
		"no folder":           {embedded.Config{}, "needs a data folder"},
		"folder is a file":    {embedded.Config{DataDir: file}, "not a directory"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := embedded.Start(tc.cfg); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("error = %v, want one with %q", err, tc.want)
			}
			start(t, embedded.Config{DataDir: dir})
		})
	}
}

func TestOneServerPerFolder(t *testing.T) {
	cfg := embedded.Config{DataDir: t.TempDir()}
	first := start(t, cfg)
	if _, err := embedded.Start(cfg); err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Fatalf("second server: %v", err)
	}
	first.Close()
	start(t, cfg)
}
