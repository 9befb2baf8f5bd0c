//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/streams/polltest"
)

// Each service is a fault reported against some other limiter.
const fieldRules = `
service: capped-caller
rules:
  - {name: service, limit: 300}
  - {name: noisy, callers: [noisy], limit: 100}
---
service: shadow-first
rules:
  - {name: trial, limit: 10, mode: shadow}
  - {name: real, limit: 100}
---
service: shadow-last
rules:
  - {name: real, limit: 100}
  - {name: trial, limit: 10, mode: shadow}
---
service: shadow-alone
rules:
  - {name: trial, limit: 100, mode: shadow}
---
service: nested
rules:
  - {name: service, limit: 1000}
  - {name: search, procedures: [/search], limit: 100}
---
service: nameless
rules:
  - {name: service, limit: 100}
---
service: files
rules:
  - {name: files, procedures: ["/files/*"], limit: 100}
`

func TestCasesFromTheField(t *testing.T) {
	statistical(t)
	// Drops are random. At 100 a second, it takes this long for 5% to be more than
	// three standard deviations.
	const from, to = warmUp, warmUp + 35

	f, _ := standaloneFleet(t, "--rules", rulesFile(t, fieldRules))
	proxies := map[string]proxy{}
	for _, service := range []string{"capped-caller", "shadow-first", "shadow-last", "shadow-alone", "nested", "nameless", "files"} {
		proxies[service] = f.proxies(service, "us/a")[0]
	}
	files := make([]string, 50)
	for i := range files {
		files[i] = fmt.Sprintf("/files/%d", i)
	}

	// Seven cold proxies that meet the whole load at once can swamp two cores.
	var light []load.Stream
	for service, p := range proxies {
		light = append(light, stream(service, p, "early", 30))
	}
	early := send(t, light...).stopAt(3)

	tr := send(t,
		stream("noisy caller", proxies["capped-caller"], "noisy", 600),
		stream("quiet caller", proxies["capped-caller"], "quiet", 100),
		stream("shadow-first", proxies["shadow-first"], "eats", 250),
		stream("shadow-last", proxies["shadow-last"], "eats", 250),
		stream("shadow-alone", proxies["shadow-alone"], "eats", 300),
		stream("nested", proxies["nested"], "eats", 90, "/search"),
		stream("nameless", proxies["nameless"], "", 250),
		stream("files", proxies["files"], "eats", 500, files...),
	)
	shadowDropped := func(service string) float64 {
		return proxies[service].metric("grl_requests_total", labels{"service": service, "outcome": "shadow_dropped"})
	}
	shadowRates := map[string]float64{"shadow-first": 90, "shadow-last": 90, "shadow-alone": 200}
	before := map[string]float64{}
	tr.runUntil(from)
	for service := range shadowRates {
		before[service] = shadowDropped(service)
	}
	report := tr.stopAt(to)

	wantShadowDropped := func(t *testing.T, service string) {
		got, want := (shadowDropped(service)-before[service])/(to-from), shadowRates[service]
		t.Logf("%s: shadow-dropped %.1f/s against %.0f", service, got, want)
		if !about(got, want) {
			t.Errorf("%s: shadow drops are not about %.0f/s", service, want)
		}
	}
	want100 := func(t *testing.T, name string) { wantAdmitted(t, name, report.Series(name), from, to, 100) }

	t.Run("a capped caller cannot use up the service's budget", func(t *testing.T) {
		want100(t, "noisy caller")
		wantNoDrops(t, "quiet caller", report.Series("quiet caller"))
	})
	t.Run("a shadow rule beside an enforced one, in either order", func(t *testing.T) {
		for _, service := range []string{"shadow-first", "shadow-last"} {
			want100(t, service)
			wantShadowDropped(t, service)
		}
	})
	t.Run("a shadow rule counts and drops nothing", func(t *testing.T) {
		wantNoDrops(t, "shadow-alone", report.Series("shadow-alone"))
		wantShadowDropped(t, "shadow-alone")
	})
	t.Run("traffic within two rules is not counted twice", func(t *testing.T) {
		wantNoDrops(t, "nested", report.Series("nested"))
	})
	t.Run("the service's rule covers a request with no caller", func(t *testing.T) { want100(t, "nameless") })
	t.Run("paths under one pattern share its limit", func(t *testing.T) { want100(t, "files") })
	t.Run("the metrics agree with what clients saw", func(t *testing.T) {
		wantMetricsToAgree(t, proxies["files"], slices.Concat(early.Series("files"), report.Series("files")).Total())
	})
}

func wantMetricsToAgree(t *testing.T, p proxy, saw load.Tally) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		admitted := p.metric("grl_requests_total", labels{"outcome": "admitted"})
		dropped := p.metric("grl_requests_total", labels{"outcome": "dropped"})
		if admitted != float64(saw.OK) || dropped != float64(saw.Dropped) {
			return fmt.Errorf("metrics have %v admitted and %v dropped; clients saw %d and %d", admitted, dropped, saw.OK, saw.Dropped)
		}
		return nil
	})
}
