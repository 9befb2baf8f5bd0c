package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/polltest"
)

// A plug is a dialer whose connection can be pulled out.
type plug struct {
	out  atomic.Bool
	conn atomic.Pointer[net.Conn]
}

func (p *plug) Dial(network, address string) (net.Conn, error) {
	if p.out.Load() {
		return nil, net.ErrClosed
	}
	conn, err := net.Dial(network, address)
	if err == nil {
		p.conn.Store(&conn)
	}
	return conn, err
}

func (p *plug) pull() {
	p.out.Store(true)
	_ = (*p.conn.Load()).Close()
}

// awaitVerdict requires grl status and the console to say text, and the metrics that alerts read to agree.
func awaitVerdict(t *testing.T, l *launched, text string, series ...string) {
	t.Helper()
	page := func(path string) string {
		_, body := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+path)
		return body
	}
	polltest.Within(t, 3*apptest.Patience, func() error {
		var fleet string
		var asking sync.WaitGroup
		asking.Go(func() { fleet = page("/api/fleet") })
		command := launch(t, "status", "--json", "--nats", l.stderr.Addr(t, "nats"))
		awaitStatus(t, command)
		asking.Wait()
		for _, said := range []string{fleet, command.stdout.String()} {
			if !strings.Contains(said, text) {
				return fmt.Errorf("want %q in %s", text, said)
			}
		}
		metrics := page("/metrics")
		for _, line := range series {
			if !strings.Contains(metrics, "\n"+line+"\n") {
				return fmt.Errorf("the metrics lack %s", line)
			}
		}
		return nil
	})
}

func TestClientsThatAreCutOffAreAProblemUntilTheyReturnOrAreForgotten(t *testing.T) {
	t.Parallel()
	l := launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, blockEats))
	l.awaitReadyz(t, http.StatusOK)
	url := l.stderr.Addr(t, "nats")
	var returns, gone plug
	keepCalling(t, url, "us/a", nats.SetCustomDialer(&returns)).Follow("maps", apptest.Patience)
	keepCalling(t, url, "us/b", nats.SetCustomDialer(&gone)).Follow("maps", apptest.Patience)
	awaitBlock(t, url) // This one closes, and is not missed.
	stopped := launch(t, "aggregator", "--zone", "us/c", "--no-archive", "--listen", anyPort, "--nats", url)
	stopped.awaitReadyz(t, http.StatusOK)
	stopped.terminate(t)

	returns.pull()
	gone.pull()
	awaitVerdict(t, l, "zone us/b lost its only client of maps", "grl_aggregator_lost_clients 2", `grl_console_problems{kind="clients_lost"} 2`)
	returns.out.Store(false)
	polltest.Until(t, "one client to return", func() bool {
		_, metrics := apptest.Get(t, "http://"+l.stderr.Addr(t, "admin")+"/metrics")
		return strings.Contains(metrics, "\ngrl_aggregator_lost_clients 1\n")
	})
	awaitStatus(t, launch(t, "status", "--json", "--forget-lost", "--nats", url))
	awaitVerdict(t, l, `"problems":[]`, "grl_aggregator_lost_clients 0", "grl_controller_lost_replicas 0", `grl_console_problems{kind="clients_lost"} 0`)
}
