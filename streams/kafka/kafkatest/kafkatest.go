// Package kafkatest gives a test an in-process stand-in for Kafka, so that
// go test needs only Go. The end-to-end tests run the real broker.
package kafkatest

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/kafka"
)

// Partitions is how many the topic has.
const Partitions = 3

// Start runs a broker on loopback with an empty archive, until the test ends.
func Start(t testing.TB, options ...kfake.Opt) kafka.Config {
	t.Helper()
	_, cfg := StartCluster(t, options...)
	return cfg
}

// StartCluster is Start for a test that makes the broker misbehave.
func StartCluster(t testing.TB, options ...kfake.Opt) (*kfake.Cluster, kafka.Config) {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(Partitions, kafka.DefaultTopic))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster, kafka.Config{Brokers: cluster.ListenAddrs(), Topic: kafka.DefaultTopic}
}

// Write appends records as the archiver does.
func Write(t testing.TB, cfg kafka.Config, records ...*wire.Record) {
	t.Helper()
	entries := make([]kafka.Entry, len(records))
	for i, r := range records {
		value, err := proto.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		entries[i] = kafka.Entry{Key: r.Zone, Time: time.Unix(r.Second, 0), Value: value}
	}
	WriteEntries(t, cfg, entries...)
}

// WriteEntries appends any bytes.
func WriteEntries(t testing.TB, cfg kafka.Config, entries ...kafka.Entry) {
	t.Helper()
	w, err := kafka.NewWriter(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := w.Write(t.Context(), entries...); err != nil {
		t.Fatal(err)
	}
}
