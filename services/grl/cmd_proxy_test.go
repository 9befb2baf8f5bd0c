package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

func launchProxy(t *testing.T, natsURL string, flags ...string) (l *launched, front, admin string) {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	l = launch(t, append([]string{
		"proxy", "--listen", anyPort, "--admin", anyPort,
		"--service=maps", "--zone=us/a", "--upstream", upstream.URL, "--nats", natsURL,
	}, flags...)...)
	return l, "http://" + l.stderr.Addr(t, "proxy"), "http://" + l.stderr.Addr(t, "admin")
}

func TestProxyIsReadyAndServesWithNATSDown(t *testing.T) {
	server := natstest.Start(t)
	url := server.URL()
	server.Stop()
	l, front, admin := launchProxy(t, url, "--route=/users/{id}")
	for _, url := range []string{admin + "/readyz", front + "/users/7"} {
		if status, body := apptest.Get(t, url); status != http.StatusOK {
			t.Errorf("%s: %d %s", url, status, body)
		}
	}
	_, metrics := apptest.Get(t, admin+"/metrics")
	for _, want := range []string{
		`grl_requests_total{caller="unknown",outcome="admitted",procedure="/users/{id}",service="maps"} 1`,
		`grl_proxy_upstream_errors_total{reason="unreachable"} 0`,
		"\ngrl_failing_open 1",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in the metrics", want)
		}
	}
	l.terminate(t)
}

func TestProxyReportsTheRequestsOfItsDrain(t *testing.T) {
	url := natstest.Start(t).URL()
	nc, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	reports, err := nc.SubscribeSync("grl.counts.>")
	if err != nil || nc.Flush() != nil {
		t.Fatal("cannot subscribe:", err)
	}

	l, front, _ := launchProxy(t, url, "--drain-delay=1s")
	l.cancel()
	l.awaitReadyz(t, http.StatusServiceUnavailable)
	if status, body := apptest.Get(t, front+"/last"); status != http.StatusOK {
		t.Errorf("while draining: %d %s", status, body)
	}
	l.expectSuccess(t)

	var offered uint64
	for final := false; !final; {
		msg, err := reports.NextMsg(10 * time.Second)
		if err != nil {
			t.Fatal("no final report:", err)
		}
		report, err := bus.Counts.Decode(msg)
		if err != nil {
			t.Fatal(err)
		}
		for _, service := range report.GetServices() {
			for _, bucket := range service.GetBuckets() {
				offered += bucket.GetOffered()
			}
		}
		final = report.GetFinal()
	}
	if offered != 1 {
		t.Errorf("reported %d requests, want 1", offered)
	}
}
