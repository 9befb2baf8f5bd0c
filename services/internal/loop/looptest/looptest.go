// Package looptest helps a test to run a tier's shell on a real NATS server.
package looptest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// Connect returns a connection that closes when the test ends.
func Connect(t testing.TB, server *natstest.Server) *nats.Conn {
	t.Helper()
	nc, err := bus.Connect(server.URL(), t.Name(), slog.New(slog.DiscardHandler))
	Must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// Run keeps run going until the test ends, when it has to return nil.
func Run(t testing.TB, run func(context.Context) error) {
	done := make(chan error)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { Must(t, <-done) })
}

// Listen returns a function that waits for the next message on subject.
func Listen[M any](t testing.TB, nc *nats.Conn, topic bus.Topic[M], subject string) func() *M {
	t.Helper()
	sub, err := nc.SubscribeSync(subject)
	Must(t, err)
	Must(t, nc.Flush())
	return func() *M {
		t.Helper()
		msg, err := sub.NextMsg(apptest.Patience)
		Must(t, err)
		m, err := topic.Decode(msg)
		Must(t, err)
		return m
	}
}

// AwaitMetric waits for a counter with no labels to have the given value.
func AwaitMetric(t testing.TB, reg prometheus.Gatherer, name string, want float64) {
	t.Helper()
	polltest.Until(t, name, func() bool {
		families, err := reg.Gather()
		Must(t, err)
		for _, f := range families {
			if f.GetName() == name {
				return f.Metric[0].GetCounter().GetValue() == want
			}
		}
		return false
	})
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
