package archiver

import (
	"bytes"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	kafkago "github.com/segmentio/kafka-go"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/loop/looptest"
	"github.com/grl/grl/streams/kafka/kafkatest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// Names are spelt out, and the topic is read as a program that is not ours would.
func TestVersion1AsItLiesInKafka(t *testing.T) {
	sample, err := os.ReadFile("../../../schema/wire/testdata/record.v1.binpb")
	looptest.Must(t, err)
	nc, cfg := looptest.Connect(t, natstest.Start(t)), kafkatest.Start(t)
	s, err := New(Config{Kafka: cfg}, nc, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	looptest.Must(t, err)
	looptest.Run(t, s.Run)
	polltest.Until(t, "the stream", func() bool { return s.Ready() == nil })
	ack, err := nc.Request("grl.archive.us.a.0", sample, apptest.Patience)
	looptest.Must(t, err)
	if !bytes.Contains(ack.Data, []byte(`"stream":"GRL_ARCHIVE"`)) {
		t.Errorf("JetStream answered %s", ack.Data)
	}

	// The partition is the FNV-1a hash of the key, modulo 3.
	topic, err := kafkago.DialLeader(t.Context(), "tcp", cfg.Brokers[0], "grl.archive", 2)
	looptest.Must(t, err)
	defer topic.Close()
	looptest.Must(t, topic.SetDeadline(time.Now().Add(apptest.Patience)))
	m, err := topic.ReadMessage(1 << 20)
	looptest.Must(t, err)
	if string(m.Key) != "us/a" || m.Time.UnixMilli() != 1_700_000_000_000 || len(m.Headers) > 0 || !bytes.Equal(m.Value, sample) {
		t.Errorf("got %+v", m)
	}
}
