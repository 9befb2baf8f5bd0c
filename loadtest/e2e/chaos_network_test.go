//go:build e2e

package e2e

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A cable relays TCP connections over loopback, and can be cut, stalled or
// slowed. It fails as networks do: silently, closing nothing.
type cable struct {
	t *testing.T

	mu      sync.Mutex
	changed *sync.Cond
	state   cableState
	dialled int
}

type cableState struct {
	cut     bool
	stalled int // connections numbered up to this carry nothing
	delay   time.Duration
}

func newCable(t *testing.T) *cable {
	c := &cable{t: t}
	c.changed = sync.NewCond(&c.mu)
	t.Cleanup(c.mend)
	return c
}

// cut holds all bytes. As with TCP, they arrive late once the cable is mended.
func (c *cable) cut() { c.set(func() { c.state.cut = true }) }

// stall holds the bytes of open connections, and lets new ones through.
func (c *cable) stall() { c.set(func() { c.state.stalled = c.dialled }) }

// slow delays bytes in each direction.
func (c *cable) slow(by time.Duration) { c.set(func() { c.state.delay = by }) }

func (c *cable) mend() { c.set(func() { c.state = cableState{} }) }

func (c *cable) set(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

// await returns the delay, once the numbered connection may carry bytes.
func (c *cable) await(conn int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.state.cut || conn <= c.state.stalled {
		c.changed.Wait()
	}
	return c.state.delay
}

// to returns an address that leads to each target.
func (c *cable) to(targets []string) (addrs []string) {
	for _, target := range targets {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		must(c.t, err)
		c.t.Cleanup(func() { ln.Close() })
		go func() {
			for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
				go c.relay(near, target)
			}
		}()
		addrs = append(addrs, ln.Addr().String())
	}
	return addrs
}

func (c *cable) relay(near net.Conn, target string) {
	defer near.Close()
	var conn int
	c.set(func() { c.dialled++; conn = c.dialled })
	c.await(conn)
	if far, err := net.Dial("tcp", target); err == nil {
		go c.carry(conn, far, near)
		c.carry(conn, near, far)
	}
}

func (c *cable) carry(conn int, to io.WriteCloser, from io.Reader) {
	type packet struct {
		sent time.Time
		data []byte
	}
	packets := make(chan packet, 256)
	go func() {
		defer close(packets)
		buf := make([]byte, 16<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			packets <- packet{time.Now(), append([]byte(nil), buf[:n]...)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.sent.Add(c.await(conn))))
		_, _ = to.Write(p.data) // the other direction sees the failure, and ends this one
	}
	c.await(conn)
	to.Close()
}

// A balancer is what stands before proxies that may themselves fail. It sends to
// the first while that is ready, and otherwise or on an error to the spare.
type balancer struct {
	url     string
	retries atomic.Int32

	first, spare string
	ready        atomic.Bool
	transport    *http.Transport
}

func newBalancer(t *testing.T, first, spare proxy) *balancer {
	const timeout, checkEvery = 500 * time.Millisecond, 100 * time.Millisecond
	b := &balancer{
		first: strings.TrimPrefix(first.url, "http://"), spare: strings.TrimPrefix(spare.url, "http://"),
		transport: &http.Transport{ResponseHeaderTimeout: timeout, MaxIdleConnsPerHost: 64},
	}
	b.ready.Store(true)
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: b, ErrorLog: log.New(io.Discard, "", 0)})
	t.Cleanup(server.Close)
	b.url = server.URL
	go func() {
		client := http.Client{Transport: b.transport}
		for ; t.Context().Err() == nil; time.Sleep(checkEvery) {
			resp, err := client.Get("http://" + first.admin + "/readyz")
			b.ready.Store(err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK)
		}
	}()
	return b
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	try := func(host string) (*http.Response, error) {
		r := r.Clone(r.Context())
		r.URL.Scheme, r.URL.Host = "http", host
		return b.transport.RoundTrip(r)
	}
	if b.ready.Load() {
		if resp, err := try(b.first); err == nil {
			return resp, nil
		}
		b.retries.Add(1)
	}
	return try(b.spare)
}
