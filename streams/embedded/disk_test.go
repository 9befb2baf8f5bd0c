package embedded

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/polltest"
)

func TestJetStreamIsOpenedAgainAfterItGivesUp(t *testing.T) {
	t.Parallel()
	s, err := Start(Config{DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	nc, err := nats.Connect(s.URL(), nats.NoReconnect())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	js, _ := jetstream.New(nc)
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept"}); err != nil {
		t.Fatal(err)
	}
	if err := s.nats.ShutdownJetStream(); err != nil {
		t.Fatal(err)
	}
	polltest.Until(t, "a write", func() bool {
		_, err := js.Publish(t.Context(), "kept", nil)
		return err == nil && s.Trouble() == nil
	})
}

func TestAFolderDeletedUnderTheServerIsNamedAndMadeAgain(t *testing.T) {
	t.Parallel()
	cfg := Config{DataDir: filepath.Join(t.TempDir(), "data")}
	start := func() (*Server, jetstream.JetStream) {
		s, err := Start(cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		nc, err := nats.Connect(s.URL(), nats.NoReconnect())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(nc.Close)
		js, _ := jetstream.New(nc)
		return s, js
	}
	s, js := start()
	create := func() bool {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept"})
		return err == nil
	}
	polltest.Until(t, "the stream", create)
	if err := os.Rename(cfg.DataDir, cfg.DataDir+"2"); err != nil {
		t.Fatal(err)
	}
	polltest.Until(t, "the trouble", func() bool { return s.Trouble() != nil })
	polltest.Until(t, "the stream again", func() bool { return create() && s.disk.missing() == "" })
	if second, err := Start(cfg); err == nil {
		second.Close()
		t.Error("a second server took the folder")
	}
	s.Close()
	_, js = start()
	if _, err := js.Stream(t.Context(), "kept"); err != nil {
		t.Error(err)
	}
}
