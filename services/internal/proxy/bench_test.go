package proxy

import (
	"bufio"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// BenchmarkProxy sends HTTP/1.1 over loopback through a proxy with no limiter,
// through one with the real limiter, and to be dropped by the latter. The three
// take short turns, so that noise on the machine leaves their ratios alone.
// Clients, proxies and upstream share the process.
func BenchmarkProxy(b *testing.B) {
	cfg := Config{Upstream: serve(b, sayProtocol).URL, ResponseTimeout: time.Minute}
	limiter, renew := blockingLimiter(b, "greedy")
	var bare, limited rig
	bare.run(b, cfg, deciderFunc(func(enforcement.Request) enforcement.Decision { return enforcement.Decision{Allowed: true} }).limiter())
	limited.run(b, cfg, limiter)

	none := newLoad(b, bare.addr, "eats", http.StatusOK)
	forward := newLoad(b, limited.addr, "eats", http.StatusOK)
	drop := newLoad(b, limited.addr, "greedy", http.StatusTooManyRequests)
	for b.Loop() {
		renew()
		// There and back, so that none always follows the same neighbour.
		for _, l := range []*load{none, forward, drop, forward, none, drop} {
			l.turn(b)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(none.rate(), "no-limiter-req/s")
	b.ReportMetric(forward.rate(), "forward-req/s")
	b.ReportMetric(drop.rate(), "drop-req/s")
	b.ReportMetric(forward.rate()/none.rate(), "forward/no-limiter")
	b.ReportMetric(drop.rate()/forward.rate(), "drop/forward")
}

// blockingLimiter returns a real limiter that drops caller while renew is called.
func blockingLimiter(b *testing.B, caller string) (limiter *enforcement.Limiter, renew func()) {
	url := natstest.Start(b).URL()
	limiter = must(enforcement.New(enforcement.Config{NATS: url, Zone: "us/a", Services: []string{"maps"}, Logger: slog.New(slog.DiscardHandler)}))
	b.Cleanup(func() { _ = limiter.Close() })
	nc := must(nats.Connect(url))
	b.Cleanup(nc.Close)

	began := time.Now()
	ratios := schema.Ratios{
		Version: schema.RatiosVersion, Service: "maps", Zone: "us/a", TTLMillis: 30_000, Source: "bench",
		Ratios: []schema.Ratio{{Caller: caller, Procedure: "/geocode", Drop: 1, Rule: "no-greed"}},
	}
	var sent time.Time
	publish := func() {
		sent = time.Now()
		ratios.Seq++
		ratios.UptimeMillis = sent.Sub(began).Milliseconds()
		if err := nc.Publish(bus.RatiosSubject(ratios.Zone, ratios.Service), must(json.Marshal(ratios))); err != nil {
			b.Fatal(err)
		}
	}
	polltest.Until(b, "the limiter to drop", func() bool {
		publish()
		return !limiter.Decide(enforcement.Request{Service: "maps", Caller: caller, Procedure: "/geocode"}).Allowed
	})
	return limiter, func() {
		if time.Since(sent) > time.Second {
			publish()
		}
	}
}

// A load repeats one request on several connections, and keeps its own time.
type load struct {
	wires   []wire
	request string
	status  int
	sent    int
	spent   time.Duration
}

func newLoad(b *testing.B, addr, caller string, status int) *load {
	const connections = 32
	l := &load{request: "GET /geocode?q=main+street HTTP/1.1\r\nHost: maps\r\nRpc-Caller: " + caller + "\r\n\r\n", status: status}
	for range connections {
		conn := must(net.Dial("tcp", addr))
		b.Cleanup(func() { _ = conn.Close() })
		l.wires = append(l.wires, wire{conn, bufio.NewReader(conn)})
	}
	l.turn(b) // fills the pool of upstream connections
	l.sent, l.spent = 0, 0
	return l
}

func (l *load) turn(b *testing.B) {
	const each = 8
	began := time.Now()
	var wg sync.WaitGroup
	for _, w := range l.wires {
		wg.Go(func() {
			for range each {
				if res := w.send(l.request); res.StatusCode != l.status {
					b.Errorf("got %s, want %d", res.Status, l.status)
				}
			}
		})
	}
	wg.Wait()
	l.spent += time.Since(began)
	l.sent += each * len(l.wires)
}

func (l *load) rate() float64 { return float64(l.sent) / l.spent.Seconds() }
