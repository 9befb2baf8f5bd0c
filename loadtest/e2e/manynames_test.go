//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/loadtest/load"
)

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// Not parallel: it sends 1,500 requests a second.
func TestLimitsHoldOnManyCallers(t *testing.T) {
	statistical(t)
	const limit, rate, seconds = 5, 15.0, firstInstant + 10
	callers, procedures := numbered("caller-", 100), numbered("/procedure-", 50)
	rules := fmt.Sprintf("service: maps\nrules:\n  - {name: each, per: caller, limit: %d}\n", limit)
	for i, procedure := range procedures {
		rules += fmt.Sprintf("  - {name: roomy-%d, procedures: [%s], limit: 100000}\n", i, procedure)
	}
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, rules))
	proxies := f.proxies("maps", tableZones[:]...)

	var streams []load.Stream
	for _, p := range proxies {
		for i, caller := range callers {
			first := i % len(procedures)
			streams = append(streams, stream(caller, p, caller, rate/float64(len(proxies)), slices.Concat(procedures[first:], procedures[:first])...))
		}
	}
	passed := passedEachSecond(send(t, streams...).stopAt(seconds).Series())
	wantMeanWithin(t, "100 callers limited to 5 each, beside 50 rules", passed[:seconds], firstInstant, float64(limit*len(callers)), 0.1)
}

func TestBlocksHoldOnManyNames(t *testing.T) {
	t.Parallel()
	callers, procedures := numbered("caller-", 100), numbered("/procedure-", 100)
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, fmt.Sprintf("service: maps\nrules: [{name: blocked, callers: [%s], procedures: [%s], limit: 0}]\n",
		strings.Join(callers, ", "), strings.Join(procedures, ", "))))
	proxies, c := f.proxies("maps", tableZones[:]...), newClient(t)
	for _, p := range proxies {
		c.waitBlocked(p.url+procedures[0], callers[0])
	}

	// A tenth of the pairs, in which every name meets every proxy.
	var sent, passed int
	for i, caller := range callers {
		for j := range 10 {
			sent++
			passed += c.inARow(proxies[j%len(proxies)].url+procedures[(i+10*j)%len(procedures)], caller, 1)
		}
	}
	wantNonePassed(t, "100 callers blocked on 100 procedures", passed, sent)
	if !c.ask(proxies[0].url+procedures[0], "eats").passed || !c.ask(proxies[0].url+"/open", callers[0]).passed {
		t.Error("the rule blocks a name that it does not list")
	}
}
