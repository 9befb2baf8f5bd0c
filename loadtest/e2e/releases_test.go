//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/grl/grl/loadtest/load"
)

const (
	releasedCommit = "bb2a1b25c38575454173e91ccef75c68874af84c"

	// At twice this limit, 10% of ten seconds' sum is 4.5 standard deviations.
	releasesLimit = 100
)

func TestLimitsHoldAcrossReleases(t *testing.T) {
	statistical(t)
	released := buildReleased(t) // before t.Parallel, or the compiler would starve the other tests
	t.Parallel()
	rules := rulesFile(t, limitAndBlock("old")+"---\n"+limitAndBlock("new")+"---\n"+limitAndBlock("mixed"))
	newPlane, _ := standaloneFleet(t, "--rules", rules)
	oldPlane, _ := standaloneFleetOf(t, released, "--rules", rules)
	var (
		oldOnNew = newPlane.running(released).proxies("old", tableZones[:]...)
		newOnOld = oldPlane.proxies("new", tableZones[:]...)
		// One zone has both.
		mixed = slices.Concat(newPlane.running(released).proxies("mixed", "us/a", "us/b"), newPlane.proxies("mixed", "us/a", "eu/a"))
	)
	together(t, map[string]func(*testing.T){
		"released proxies, today's control plane": func(t *testing.T) { wantLimitAndBlock(t, oldOnNew) },
		"today's proxies, released control plane": func(t *testing.T) { wantLimitAndBlock(t, newOnOld) },
		"both proxies, today's control plane":     func(t *testing.T) { wantLimitAndBlock(t, mixed) },
	})
	t.Run("quotas and exceptions", func(t *testing.T) { playNewKindsOfRule(t, newPlane, released) })
}

const newKindsOfRule = `
service: kinds
rules:
  - {name: banned, callers: [banned], limit: 0}
  - {name: logins, callers: [app], per: [address], quota: 1000/day}
  - {name: strangers, limit: 0, except: [{callers: [app, banned]}]}
`

// playNewKindsOfRule would see app refused if anything took the quota for a block,
// or overlooked the exception.
func playNewKindsOfRule(t *testing.T, f *fleet, released string) {
	f.apply(newKindsOfRule)
	c, old := newClient(t), f.running(released).proxies("kinds", "us/a")[0]
	c.waitBlocked(old.url, "stranger")
	wantPassed(t, "at a released proxy", c.inARow(old.url, "app", 20), 20)

	// A region of its own on a server of its own, with the rules that today's grl stored.
	bare, _ := bareFleet(t)
	bare.apply(newKindsOfRule)
	waitReady(bare.aggregator("us/a", 0, 1), bare.running(released).controller("us"))
	for _, p := range slices.Concat(bare.proxies("kinds", "us/a"), bare.running(released).proxies("kinds", "us/a")) {
		c.waitBlocked(p.url, "banned")
		wantPassed(t, "under a released controller", c.inARow(p.url, "app", 20), 20)
	}
	if command(t, released, "throttle", "--service", "kinds", "--caller", "x", "--limit", "5", "--for", "1m", "--nats", bare.nats).Run() == nil {
		t.Error(noExcuse + "a released command rewrote rules that it cannot see")
	}
}

func limitAndBlock(service string) string {
	return fmt.Sprintf("service: %s\nrules: [{name: capacity, callers: [eats], limit: %d}, {name: blocked, callers: [banned], limit: 0}]\n", service, releasesLimit)
}

func wantLimitAndBlock(t *testing.T, proxies []proxy) {
	// The released loop takes some seconds to settle.
	const seconds, requests = warmUp + 10, 10
	var streams []load.Stream
	for _, p := range proxies {
		streams = append(streams, stream("eats", p, "eats", 2*releasesLimit/float64(len(proxies))))
	}
	passed := passedEachSecond(send(t, streams...).stopAt(seconds).Series())
	wantMeanWithin(t, "passed of twice the limit", passed[:seconds], warmUp, releasesLimit, 0.1)

	c, leaked := newClient(t), 0
	for _, p := range proxies {
		leaked += c.inARow(p.url, "banned", requests)
	}
	wantNonePassed(t, "a blocked caller", leaked, requests*len(proxies))
}

// buildReleased needs the commit in this clone's history, which a shallow one lacks.
func buildReleased(t *testing.T) string {
	t.Helper()
	source, dir := t.TempDir(), t.TempDir()
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "grl-released")
	output(t, command(t, "git", "-C", inCheckout(t, "."), "archive", "--output", archive, releasedCommit))
	output(t, command(t, "tar", "-xf", archive, "-C", source))
	output(t, command(t, "go", "build", "-C", source, "-buildvcs=false", "-o", program, "./services/grl"))
	return program
}
