package natstest_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/natstest"
)

func TestRestartKeepsTheURLAndTheStoreUnlessEmpty(t *testing.T) {
	server := natstest.Start(t)
	url := server.URL()
	connect := func() jetstream.JetStream {
		nc, err := nats.Connect(url, nats.NoReconnect())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(nc.Close)
		js, err := jetstream.New(nc)
		if err != nil {
			t.Fatal(err)
		}
		return js
	}
	if _, err := connect().CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}); err != nil {
		t.Fatal(err)
	}

	server.Stop()
	server.Restart()
	if _, err := connect().KeyValue(t.Context(), "b"); err != nil {
		t.Errorf("after Restart: %v", err)
	}
	server.RestartEmpty()
	if _, err := connect().KeyValue(t.Context(), "b"); !errors.Is(err, jetstream.ErrBucketNotFound) {
		t.Errorf("after RestartEmpty: %v, want no bucket", err)
	}
}
