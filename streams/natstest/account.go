package natstest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// StartHosted runs a server like a hosted one, whose account has this many bytes
// and requires each stream to have a size. It returns the URL.
func StartHosted(t testing.TB, bytes int64) string {
	t.Helper()
	dir := t.TempDir()
	config := filepath.Join(dir, "nats.conf")
	text := fmt.Appendf(nil, `listen: "127.0.0.1:-1"
		jetstream { store_dir: %q }
		accounts { tenant { jetstream { max_file: %d, max_bytes_required: true }, users: [{user: tenant}] } }
		no_auth_user: tenant`, dir, bytes)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		t.Fatal(err)
	}
	opts, err := server.ProcessConfigFile(config)
	if err != nil {
		t.Fatal(err)
	}
	opts.NoSigs = true
	s, err := server.NewServer(opts)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(30 * time.Second) {
		t.Fatal("the server is not ready")
	}
	return s.ClientURL()
}
