//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/schema"
)

const (
	tableLimit  = 500
	tableWindow = 15 // seconds
)

var tableZones = [4]schema.Zone{"us/a", "us/a", "us/b", "eu/a"}

// A scenario is one caller, with a rule of its own, sending a rate to the proxy
// in each of tableZones.
type scenario struct {
	name  string
	scope schema.Scope
	rates [4]float64
}

// Two slow cores carry about 3,000 requests a second, once the first and lightest
// round has opened the connections. So scenarios share a round up to that, and at
// five times the limit only one region or zone is over: the others must then lose nothing.
func TestTheLimitHoldsInEachScope(t *testing.T) {
	statistical(t)
	f, _ := standaloneFleet(t)
	playRounds(t, f, [][]scenario{
		{
			{"global-1.5x", schema.ScopeGlobal, [4]float64{420, 30, 200, 100}},
			{"regional-80", schema.ScopeRegional, [4]float64{250, 30, 120, 400}},
		},
		{
			{"regional-1.5x", schema.ScopeRegional, [4]float64{450, 50, 250, 750}},
			{"zonal-80", schema.ScopeZonal, [4]float64{360, 40, 400, 400}},
		},
		{
			{"zonal-1.5x", schema.ScopeZonal, [4]float64{650, 100, 750, 750}},
			{"global-80", schema.ScopeGlobal, [4]float64{240, 20, 100, 40}},
		},
		{{"global-5x", schema.ScopeGlobal, [4]float64{1400, 100, 700, 300}}},
		{{"regional-5x", schema.ScopeRegional, [4]float64{1500, 200, 800, 200}}},
		{{"zonal-5x", schema.ScopeZonal, [4]float64{2100, 400, 100, 100}}},
	})
}

func TestTheLimitHoldsWithReplicasAndShards(t *testing.T) {
	statistical(t)
	const replicas, shards = 2, 2
	f, _ := bareFleet(t)
	var roles []*process
	for range replicas {
		roles = append(roles, f.controller("us"), f.controller("eu"))
		for _, zone := range []schema.Zone{"us/a", "us/b", "eu/a"} {
			for shard := range shards {
				roles = append(roles, f.aggregator(zone, shard, shards))
			}
		}
	}
	waitReady(roles...)
	playRounds(t, f, [][]scenario{{
		{"global-1.5x", schema.ScopeGlobal, [4]float64{420, 30, 200, 100}},
	}, {
		{"regional-1.5x", schema.ScopeRegional, [4]float64{450, 50, 250, 200}},
	}, {
		{"zonal-1.5x", schema.ScopeZonal, [4]float64{650, 100, 200, 200}},
	}})
}

// A proxy that pauses, as under a CPU quota, then meets its backlog all at once.
// No second holds more than the limit, so that burst is not a surge.
func TestAShortPauseBelowTheLimitDropsNothing(t *testing.T) {
	statistical(t)
	const pause, pauses = 100 * time.Millisecond, 4
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, capacityRule(tableLimit)))
	p := f.proxies("maps", "us/a")[0]
	tr := send(t, stream("eats", p, "eats", 0.8*tableLimit))
	for i := range pauses {
		tr.runUntil(2 + 2*i)
		p.freeze()
		time.Sleep(pause)
		p.thaw()
	}
	wantNoDrops(t, "at 80% of the limit", tr.stopAt(2+2*pauses).Series())
}

func playRounds(t *testing.T, f *fleet, rounds [][]scenario) {
	var rules strings.Builder
	rules.WriteString("service: maps\nrules:\n")
	for _, s := range slices.Concat(rounds...) {
		fmt.Fprintf(&rules, "  - {name: %[1]s, callers: [%[1]s], limit: %d, scope: %s}\n", s.name, tableLimit, s.scope)
	}
	f.apply(rules.String())
	proxies := f.proxies("maps", tableZones[:]...)

	for _, round := range rounds {
		var names []string
		var streams []load.Stream
		for _, s := range round {
			names = append(names, s.name)
			for i, p := range proxies {
				streams = append(streams, stream(s.budget(p.zone), p, s.name, s.rates[i]))
			}
		}
		t.Run(strings.Join(names, ","), func(t *testing.T) {
			report := send(t, streams...).stopAt(warmUp + tableWindow)
			for _, s := range round {
				s.check(t, report)
			}
		})
	}
}

// budget names the limit that a zone's traffic draws on.
func (s scenario) budget(zone schema.Zone) string {
	switch s.scope {
	case schema.ScopeZonal:
		return s.name + " in " + string(zone)
	case schema.ScopeRegional:
		return s.name + " in " + zone.Region()
	default:
		return s.name
	}
}

func (s scenario) check(t *testing.T, report load.Report) {
	t.Helper()
	offered := map[string]float64{}
	for i, zone := range tableZones {
		offered[s.budget(zone)] += s.rates[i]
	}
	for _, budget := range slices.Sorted(maps.Keys(offered)) {
		if offered[budget] > tableLimit {
			wantAdmitted(t, budget, report.Series(budget), warmUp, warmUp+tableWindow, tableLimit)
		} else {
			wantNoDrops(t, budget, report.Series(budget))
		}
	}
}
