// Package natstest gives a test a real NATS server that it can stop and restart.
package natstest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/grl/grl/streams/embedded"
)

// A Server keeps its URL across restarts, and stops when its test ends.
type Server struct {
	t       testing.TB
	cfg     embedded.Config
	current *embedded.Server
}

// Start runs a server with an empty store on a free loopback port.
func Start(t testing.TB) *Server {
	t.Helper()
	return StartWith(t, "")
}

// StartWith is Start with the text of a config file.
func StartWith(t testing.TB, config string) *Server {
	t.Helper()
	s := &Server{t: t, cfg: embedded.Config{DataDir: t.TempDir()}}
	if config != "" {
		s.cfg.File = filepath.Join(t.TempDir(), "nats.conf")
		if err := os.WriteFile(s.cfg.File, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.start()
	s.cfg.Listen = s.current.Addr()
	t.Cleanup(s.Stop)
	return s
}

// URL returns the address that clients connect to.
func (s *Server) URL() string { return s.current.URL() }

// StreamDir returns the folder with a stream's files.
func (s *Server) StreamDir(stream string) string {
	return filepath.Join(s.cfg.DataDir, "jetstream", "$G", "streams", stream)
}

// Stop stops the server, if it runs.
func (s *Server) Stop() { s.current.Close() }

// Restart stops the server, if it runs, and starts it with the same store.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.start()
}

// RestartChecking is Restart with these streams as embedded.Config.Checked.
func (s *Server) RestartChecking(streams []string) {
	s.t.Helper()
	s.cfg.Checked = streams
	s.Restart()
}

// RestartEmpty is Restart after the loss of the server's disk.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.cfg.DataDir = s.t.TempDir()
	s.Restart()
}

func (s *Server) start() {
	s.t.Helper()
	server, err := embedded.Start(s.cfg)
	if err != nil {
		s.t.Fatal(err)
	}
	s.current = server
}
