//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
)

func TestBlocksHoldOnceReady(t *testing.T) {
	t.Parallel()
	const requests = 25
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, eatsLimits(map[string]int{"witness": 0, "proxied": 0, "named": 0, "unnamed": 0})))
	// The controllers must have the rules. Another service shows that, and prepares nothing for these.
	newClient(t).waitBlocked(f.proxies("witness", "eu/a")[0].url, "eats")

	gateway := func(zone schema.Zone, service string, flags ...string) (*process, string) {
		p := f.role(append([]string{"gateway", "--zone", string(zone), "--grpc-listen", freeAddr(t)}, flags...)...)
		return p, "http://" + p.admin + "/check/" + service
	}
	for _, way := range []struct {
		name  string
		start func(schema.Zone) (p *process, url string)
	}{
		{"a proxy", func(zone schema.Zone) (*process, string) {
			p := f.startProxy("proxied", zone)
			return p.process, p.url
		}},
		{"a gateway with --service", func(zone schema.Zone) (*process, string) { return gateway(zone, "named", "--service", "named") }},
		{"a gateway without --service", func(zone schema.Zone) (*process, string) { return gateway(zone, "unnamed") }},
	} {
		t.Run(way.name, func(t *testing.T) {
			c, passed := newClient(t), 0
			for _, zone := range tableZones {
				p, url := way.start(zone)
				asSoonAsReady(t, p)
				passed += c.inARow(url, "eats", requests)
			}
			wantNonePassed(t, "a blocked caller, just after /readyz", passed, requests*len(tableZones))
		})
	}
}

func TestReadyInTwoSecondsWithNATSDown(t *testing.T) {
	statistical(t)
	t.Parallel()
	f, server := bareFleet(t)
	server.Stop()
	wantReady := func(t *testing.T, began time.Time, p *process, url string) {
		asSoonAsReady(t, p)
		took := time.Since(began)
		judge(t, took <= 2*time.Second, "ready with NATS down: %.2f s, of 2 s allowed", took.Seconds())
		if !newClient(t).ask(url, "eats").passed {
			t.Error(noExcuse + "it does not fail open")
		}
	}
	t.Run("a proxy", func(t *testing.T) {
		began := time.Now()
		p := f.startProxy("maps", "us/a")
		wantReady(t, began, p.process, p.url)
	})
	t.Run("a gateway", func(t *testing.T) {
		began := time.Now()
		p := f.role("gateway", "--zone", "us/a", "--grpc-listen", freeAddr(t), "--service", "maps")
		wantReady(t, began, p, "http://"+p.admin+"/check/maps")
	})
}

// asSoonAsReady does not leave the process the time that waitReady would.
func asSoonAsReady(t *testing.T, p *process) {
	t.Helper()
	polltest.Every(t, time.Millisecond, patience, func() error {
		_, err := p.get("/readyz")
		return err
	})
}
