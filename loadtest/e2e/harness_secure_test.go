//go:build e2e

package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/polltest"
)

// secrets is a folder made by deploy/nats/test-secrets.sh.
type secrets struct {
	t            *testing.T
	configs, dir string
}

func newSecrets(t *testing.T) secrets {
	t.Helper()
	configs, err := filepath.Abs("../../deploy/nats")
	must(t, err)
	s := secrets{t, configs, t.TempDir()}
	output(t, command(t, filepath.Join(configs, "test-secrets.sh"), s.dir))
	return s
}

func (s secrets) ca() string { return filepath.Join(s.dir, "ca.pem") }

func (s secrets) password(user string) string {
	s.t.Helper()
	env, err := os.ReadFile(filepath.Join(s.dir, "env"))
	must(s.t, err)
	_, rest, found := strings.Cut(string(env), "NATS_PASSWORD_"+strings.ToUpper(strings.ReplaceAll(user, "-", "_"))+"=")
	if !found {
		s.t.Fatalf("no password for %s", user)
	}
	return strings.Fields(rest)[0]
}

// start runs a program with the secrets in its environment. args may begin with
// more variables.
func (s secrets) start(admin string, args ...string) *process {
	s.t.Helper()
	return startProgram(s.t, "sh", admin, slices.Concat([]string{"-ac", `. "$0"; exec env "$@"`, filepath.Join(s.dir, "env")}, args)...)
}

// urls returns a list of servers as a NATS config writes it.
func (s secrets) urls(scheme, user, secret string, addrs []string) string {
	var quoted []string
	for _, addr := range addrs {
		quoted = append(quoted, fmt.Sprintf(`"%s://%s:%s@%s"`, scheme, user, s.password(secret), addr))
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

// A secured is a fleet whose every process logs in, over TLS, as its own user.
type secured struct {
	*fleet
	secrets secrets
	servers []*process
}

func buildNATSServer(t testing.TB) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "nats-server")
	build := command(t, "go", "build", "-o", program, "github.com/nats-io/nats-server/v2")
	build.Dir = "" // where go.mod gives the version
	output(t, build)
	return program
}

func threeAddrs(t *testing.T) []string { return []string{freeAddr(t), freeAddr(t), freeAddr(t)} }

// cluster starts three servers on a shipped config. more gives each its further variables.
func (s secrets) cluster(program, config, region string, more func(server int) []string, flags ...string) *secured {
	t := s.t
	t.Helper()
	clients, routes := threeAddrs(t), threeAddrs(t)
	f := &secured{fleet: newFleet(t, strings.Join(clients, ",")), secrets: s}
	for i := range clients {
		monitor := freeAddr(t)
		f.servers = append(f.servers, s.start(monitor, slices.Concat(more(i), []string{
			fmt.Sprintf("NATS_NAME=%s-%d", region, i), "NATS_CLUSTER=" + region, fmt.Sprintf("NATS_DATA=%q", t.TempDir()),
			"NATS_LISTEN=" + clients[i], "NATS_MONITOR=" + monitor,
			"NATS_ROUTE_LISTEN=" + routes[i], "NATS_ROUTES=" + s.urls("nats", "route", "route", routes),
			program, "--config", filepath.Join(s.configs, config),
		}, flags)...))
	}
	return f
}

func (f *secured) waitForJetStream() {
	f.t.Helper()
	for _, server := range f.servers {
		polltest.Within(f.t, patience, func() error {
			_, err := server.get("/healthz")
			return err
		})
	}
}

// as adds a user's login to a command line.
func (f *secured) as(user string, args ...string) []string {
	f.t.Helper()
	file := filepath.Join(f.t.TempDir(), "password")
	writeFile(f.t, file, f.secrets.password(user)+"\n")
	return append(args, "--nats", f.nats, "--nats-ca", f.secrets.ca(), "--nats-user", user, "--nats-password-file", file)
}

func (f *secured) operate(args ...string) string {
	f.t.Helper()
	return grl(f.t, f.as("operator", args...)...)
}

// sidecar starts a proxy for maps in a region's zone a.
func (f *secured) sidecar(region string) proxy {
	f.t.Helper()
	listen, admin := freeAddr(f.t), freeAddr(f.t)
	p := startProcess(f.t, admin, f.as("proxy-"+region+"-a", "proxy", "--service", "maps", "--zone", region+"/a",
		"--listen", listen, "--admin", admin, "--upstream", f.upstream)...)
	p.waitReady()
	return proxy{p, "http://" + listen, schema.Zone(region + "/a")}
}

// loop starts an aggregator for a region's zone a, and a controller.
func (f *secured) loop(region string) (aggregator, controller *process) {
	f.t.Helper()
	return f.role(f.as("aggregator-"+region+"-a", "aggregator", "--zone", region+"/a", "--archive-replicas", "3")...),
		f.role(f.as("controller-"+region, "controller", "--region", region, "--store-replicas", "3")...)
}

func (f *secured) connect(user string) *nats.Conn {
	f.t.Helper()
	nc, err := bus.Connect(f.nats, user, slog.New(slog.DiscardHandler),
		nats.RetryOnFailedConnect(false), nats.RootCAs(f.secrets.ca()), nats.UserInfo(user, f.secrets.password(user)))
	must(f.t, err)
	f.t.Cleanup(nc.Close)
	return nc
}
