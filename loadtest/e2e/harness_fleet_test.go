//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// A fleet starts processes that share one NATS server and one upstream.
type fleet struct {
	t        *testing.T
	program  string // the build of grl that roles and proxies run
	nats     string
	upstream string
}

func newFleet(t *testing.T, nats string) *fleet {
	return &fleet{t: t, program: binary, nats: nats, upstream: startUpstream(t, 0)}
}

// startUpstream returns the URL of a service that takes this long to answer.
func startUpstream(t *testing.T, delay time.Duration) string {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(delay)
		_, _ = io.WriteString(w, "ok\n")
	}))
	t.Cleanup(upstream.Close)
	return upstream.URL
}

// answeringIn returns the same fleet with a slow upstream.
func (f fleet) answeringIn(delay time.Duration) *fleet {
	f.upstream = startUpstream(f.t, delay)
	return &f
}

// running returns the same fleet, starting another build of grl.
func (f fleet) running(program string) *fleet {
	f.program = program
	return &f
}

// standaloneFleet returns a fleet around grl standalone, once that is ready.
func standaloneFleet(t *testing.T, flags ...string) (*fleet, *process) {
	t.Helper()
	return standaloneFleetOf(t, binary, flags...)
}

// standaloneFleetOf takes the build of grl that standalone runs.
func standaloneFleetOf(t *testing.T, program string, flags ...string) (*fleet, *process) {
	t.Helper()
	admin, nats := freeAddr(t), freeAddr(t)
	p := startProgram(t, program, admin, slices.Concat([]string{
		"standalone", "--data", t.TempDir(), "--listen", admin, "--nats-listen", nats, "--monitor-listen", freeAddr(t),
	}, flags)...)
	p.waitReady()
	return newFleet(t, "nats://"+nats), p
}

// bareFleet returns a fleet with a NATS server and no roles yet.
func bareFleet(t *testing.T) (*fleet, *natstest.Server) {
	t.Helper()
	server := natstest.Start(t)
	return newFleet(t, server.URL()), server
}

// role starts a command that takes --nats and --listen. It does not wait, so
// that many can warm up together.
func (f *fleet) role(args ...string) *process {
	f.t.Helper()
	admin := freeAddr(f.t)
	return startProgram(f.t, f.program, admin, slices.Concat(args, []string{"--nats", f.nats, "--listen", admin})...)
}

func (f *fleet) aggregator(zone schema.Zone, shard, shards int) *process {
	f.t.Helper()
	return f.role("aggregator", "--zone", string(zone), "--shard", fmt.Sprintf("%d/%d", shard, shards))
}

func (f *fleet) controller(region string) *process {
	f.t.Helper()
	return f.role("controller", "--region", region)
}

func waitReady(processes ...*process) {
	for _, p := range processes {
		p.t.Helper()
		p.waitReady()
	}
}

// A proxy is grl proxy in front of the fleet's upstream.
type proxy struct {
	*process
	url  string
	zone schema.Zone
}

// startProxy does not wait.
func (f *fleet) startProxy(service string, zone schema.Zone) proxy {
	f.t.Helper()
	listen, admin := freeAddr(f.t), freeAddr(f.t)
	p := startProgram(f.t, f.program, admin, "proxy", "--service", service, "--zone", string(zone),
		"--listen", listen, "--admin", admin, "--upstream", f.upstream, "--nats", f.nats)
	return proxy{p, "http://" + listen, zone}
}

// proxies starts one for each zone given, and waits for them.
func (f *fleet) proxies(service string, zones ...schema.Zone) []proxy {
	f.t.Helper()
	proxies := make([]proxy, len(zones))
	for i, zone := range zones {
		proxies[i] = f.startProxy(service, zone)
	}
	for _, p := range proxies {
		p.waitReady()
	}
	return proxies
}

// waitFailingOpen waits until every proxy's grl_failing_open reads want.
func waitFailingOpen(t *testing.T, proxies []proxy, want float64) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		for _, p := range proxies {
			if got := p.metric("grl_failing_open", nil); got != want {
				return fmt.Errorf("%s: grl_failing_open = %v, want %v", p, got, want)
			}
		}
		return nil
	})
}

// apply stores rules with grl rules apply.
func (f *fleet) apply(rules string) {
	f.t.Helper()
	grl(f.t, "rules", "apply", rulesFile(f.t, rules), "--no-preview", "--nats", f.nats)
}

func rulesFile(t testing.TB, rules string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	writeFile(t, path, rules)
	return path
}
