package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

// proxyAddrs is a log that passes on the address of each listener.
type proxyAddrs map[string]chan string

func (a proxyAddrs) Write(line []byte) (int, error) {
	var entry struct{ Listener, Addr string }
	if json.Unmarshal(line, &entry) == nil && a[entry.Listener] != nil {
		a[entry.Listener] <- "http://" + entry.Addr
	}
	return len(line), nil
}

// runProxy runs the command until stop, which returns its exit status.
func runProxy(t *testing.T, natsURL string, flags ...string) (front, admin string, stop func() int) {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	args := append([]string{
		"proxy", "--log-format=json", "--listen=127.0.0.1:0", "--admin=127.0.0.1:0",
		"--service=maps", "--zone=us/a", "--upstream", upstream.URL, "--nats", natsURL,
	}, flags...)

	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	addrs := proxyAddrs{"proxy": make(chan string, 1), "admin": make(chan string, 1)}
	status := make(chan int, 1)
	go func() { status <- run(ctx, args, io.Discard, addrs) }()
	select {
	case front = <-addrs["proxy"]:
	case code := <-status:
		t.Fatalf("exited with status %d", code)
	}
	return front, <-addrs["admin"], func() int {
		cancel()
		return <-status
	}
}

func proxyGet(t *testing.T, url string) (status int, body string) {
	t.Helper()
	res, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		t.Fatal(err)
	}
	return res.StatusCode, string(text)
}

func TestProxyIsReadyAndServesWithNATSDown(t *testing.T) {
	server := natstest.Start(t)
	url := server.URL()
	server.Stop()
	front, admin, stop := runProxy(t, url, "--route=/users/{id}")
	for _, url := range []string{admin + "/readyz", front + "/users/7"} {
		if status, body := proxyGet(t, url); status != http.StatusOK {
			t.Errorf("%s: %d %s", url, status, body)
		}
	}
	_, metrics := proxyGet(t, admin+"/metrics")
	for _, want := range []string{
		`grl_requests_total{caller="unknown",outcome="admitted",procedure="/users/{id}",service="maps"} 1`,
		`grl_proxy_upstream_errors_total{reason="unreachable"} 0`,
		"\ngrl_failing_open 1",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in the metrics", want)
		}
	}
	if status := stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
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

	front, admin, stop := runProxy(t, url, "--drain-delay=1s")
	stopped := make(chan int)
	go func() { stopped <- stop() }()
	for status := http.StatusOK; status != http.StatusServiceUnavailable; {
		status, _ = proxyGet(t, admin+"/readyz")
	}
	if status, body := proxyGet(t, front+"/last"); status != http.StatusOK {
		t.Errorf("while draining: %d %s", status, body)
	}
	if status := <-stopped; status != 0 {
		t.Errorf("exit status %d", status)
	}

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
