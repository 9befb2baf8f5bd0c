package enforcement_test

import (
	"testing"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func TestAPartCountsAsOneUnlessItPeeks(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	plane, l := startPlane(t, server.URL()), start(t, enforcement.Config{NATS: server.URL()})
	for _, part := range []enforcement.Part{{}, {Cost: 10}, {Cost: 100, Peek: true}} {
		part.Caller, part.Procedure = "eats", "/geocode"
		l.DecideParts("maps", []enforcement.Part{part})
	}
	l.Close()
	polltest.Until(t, "the last report", func() bool { _, final := plane.heard("maps"); return final })
	if offered, _ := plane.heard("maps"); offered != 11 {
		t.Errorf("%d were counted, want 11", offered)
	}
}
