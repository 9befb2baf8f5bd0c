package embedded

import (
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
