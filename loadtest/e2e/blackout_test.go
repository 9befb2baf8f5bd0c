//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// This file sorts early, so the other tests run while NATS is down, and the
// wait costs no time.
func TestEverythingRecoversWhenNATSComesBack(t *testing.T) {
	statistical(t)
	// A client with the library's defaults gives up for good within this time.
	const blackout = (nats.DefaultMaxReconnect + 1) * (nats.DefaultReconnectWait + nats.DefaultReconnectJitter)

	f, server := bareFleet(t)
	roles := []*process{f.controller("us"), f.controller("eu"), f.aggregator("us/a", 0, 1), f.aggregator("eu/a", 0, 1)}
	f.apply(capacityRule(lightLimit))
	waitReady(roles...)
	early := f.proxies("maps", "us/a")[0]
	tr := send(t, stream("eats", early, "eats", 50))
	waitFailingOpen(t, []proxy{early}, 0)
	tr.stopAt(1)

	server.Stop()
	ends := time.Now().Add(blackout)
	proxies := []proxy{early, f.proxies("maps", "eu/a")[0]} // one has never seen NATS
	t.Parallel()
	time.Sleep(time.Until(ends))

	waitFailingOpen(t, proxies, 1)
	wantNoDrops(t, "with NATS down", send(t, overload(proxies)...).stopAt(2).Series())

	server.Restart()
	wantLimited(t, "from 5 s after a long blackout", proxies)

	server.RestartEmpty()
	wantLimited(t, "from 5 s after the store was lost", proxies)
	f.wantRuleStored()
	waitReady(roles...)
}
