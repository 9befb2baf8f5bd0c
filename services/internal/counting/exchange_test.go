package counting_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/counting"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

const globalAndRegional = "{name: global, per: [user], quota: 30/year}, {name: regional, per: [user], quota: 100/year, scope: regional}"

// relay carries one region's counts to another, as a leaf node would.
func relay(t *testing.T, from, to *region, cut *atomic.Bool) {
	t.Helper()
	_, err := from.nc.Subscribe(bus.SpentSubject(from.name), func(msg *nats.Msg) {
		if !cut.Load() {
			_ = to.nc.Publish(msg.Subject, msg.Data)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestRegionsShareAGlobalQuotaAndCatchUpAfterACut(t *testing.T) {
	t.Parallel()
	us := start(t, 1, globalAndRegional)
	eu := startOn(t, natstest.Start(t), counting.Config{Region: "eu"}, 1, globalAndRegional)
	var cut atomic.Bool
	relay(t, us, eu, &cut)
	relay(t, eu, us, &cut)

	us.inTurn(20, user("a"))
	eu.awaitUsed(0, user("a"), 20)
	eu.awaitUsed(1, user("a"), 0)
	eu.inTurn(4, user("a"))
	us.awaitUsed(0, user("a"), 24)

	cut.Store(true)
	want(t, "allowed in us while cut off", us.inTurn(40, user("b")), 30)
	want(t, "allowed in eu while cut off", eu.inTurn(5, user("b")), 5)
	us.awaitUsed(0, user("b"), 30)
	time.Sleep(200 * time.Millisecond) // for the counts to be sent, and lost
	cut.Store(false)
	us.awaitUsed(0, user("b"), 35)
	eu.awaitUsed(0, user("b"), 35)
	want(t, "allowed in eu afterwards", eu.inTurn(5, user("b")), 0)

	eu.stop()
	eu.count(counting.Config{Region: "eu"})
	eu.awaitUsed(0, user("a"), 24)
}

func TestRegionsOnOneJetStreamCountOnce(t *testing.T) {
	t.Parallel()
	us := start(t, 1, globalAndRegional)
	eu := startOn(t, us.server, counting.Config{Region: "eu"}, 1, globalAndRegional)
	us.inTurn(10, user("a"))
	eu.inTurn(5, user("a"))
	time.Sleep(1500 * time.Millisecond) // for each to hear the other
	us.awaitUsed(0, user("a"), 15)
	eu.awaitUsed(1, user("a"), 5)
}
