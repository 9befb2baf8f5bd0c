// Package proxy is the sidecar: a reverse proxy for HTTP/1.1, HTTP/2, gRPC and
// WebSocket that asks a limiter about each request.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
)

// No timeout covers a body that is being forwarded: it may be a stream.
const (
	headerTimeout = 10 * time.Second
	// idleTimeout outlasts the pools of common clients and load balancers, so
	// that they close first and never send on a connection as it closes.
	idleTimeout = 11 * time.Minute
	// discardTimeout is how long a dropped request's body may take to arrive
	// before its connection is given up.
	discardTimeout = time.Second

	maxHeaderBytes = 64 << 10
	maxStreams     = 1000
	// A connection's window holds many streams' windows, so that an upload which
	// the upstream is not reading does not stall the others.
	streamWindow     = 256 << 10
	connectionWindow = 15 * streamWindow
)

// A Proxy forwards to one upstream the requests that its limiter allows.
type Proxy struct {
	cfg      Config
	settings settings
	listener net.Listener
	limiter  httprpc.Limiter
	upstream *upstream
	forward  http.HandlerFunc // to the upstream, through the throttler if there is one
	log      *slog.Logger
	badCosts *quietLog

	draining atomic.Bool
	// tunnels counts upgrades, which http.Server forgets once they are hijacked.
	tunnels sync.WaitGroup
}

// New checks cfg and returns a proxy that will answer on ln.
func New(cfg Config, ln net.Listener, limiter httprpc.Limiter, log *slog.Logger, reg prometheus.Registerer) (*Proxy, error) {
	cfg.Naming.Logger = log
	s, err := cfg.load()
	if err != nil {
		return nil, err
	}
	if leadsTo(s.upstream, ln) {
		return nil, fmt.Errorf("upstream %s is the proxy's own address", s.upstream)
	}
	failures, err := newFailures(log, reg)
	if err != nil {
		return nil, err
	}
	p := &Proxy{cfg: cfg, settings: s, listener: ln, limiter: limiter, log: log, badCosts: newQuietLog(log, "the upstream gave a cost that cannot be charged")}
	p.upstream = newUpstream(cfg, s, failures, p.settle)
	p.forward = func(w http.ResponseWriter, r *http.Request) { p.upstream.forward(w, r, p.draining.Load()) }
	if cfg.AdaptiveConcurrency {
		err = p.throttle(reg)
	}
	return p, err
}

// Ready fails once the proxy is stopping. It ignores NATS, since the limiter
// fails open, and the upstream, which has its own probe.
func (p *Proxy) Ready() error {
	if p.draining.Load() {
		return errors.New("draining")
	}
	return nil
}

// Run serves until ctx ends, then drains and returns nil. It closes the listener.
func (p *Proxy) Run(ctx context.Context) error {
	// Requests outlive ctx, up to the end of the drain.
	requests, cut := context.WithCancel(context.WithoutCancel(ctx))
	server := p.newServer(requests)
	defer func() {
		_ = server.Close()
		_ = p.listener.Close()
		cut()
		p.upstream.close()
	}()

	failed := make(chan error, 1)
	go func() {
		if p.settings.serverTLS != nil {
			failed <- server.ServeTLS(p.listener, "", "")
		} else {
			failed <- server.Serve(p.listener)
		}
	}()
	select {
	case err := <-failed:
		return fmt.Errorf("proxy on %s: %w", p.listener.Addr(), err)
	case <-ctx.Done():
	}

	p.draining.Store(true)
	p.log.Info("draining", "delay", p.cfg.DrainDelay, "timeout", p.cfg.DrainTimeout)
	time.Sleep(p.cfg.DrainDelay)
	if err := p.drain(requests, server); err != nil {
		p.log.Warn("closing the connections that outlasted the drain", "error", err)
	}
	return nil
}

func (p *Proxy) newServer(requests context.Context) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           http.HandlerFunc(p.handle),
		BaseContext:       func(net.Listener) context.Context { return requests },
		Protocols:         &protocols,
		TLSConfig:         p.settings.serverTLS,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     newServerLog(p.log),
	}
}

// drain stops accepting and waits for requests, then tunnels, to end.
func (p *Proxy) drain(ctx context.Context, server *http.Server) error {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.DrainTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		return err
	}
	closed := make(chan struct{})
	go func() {
		p.tunnels.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		http.Error(w, "CONNECT is not supported", http.StatusNotImplemented)
		return
	}
	if malformed(r) {
		http.Error(w, "malformed request", http.StatusBadRequest)
		return
	}

	a := p.admit(r)
	if !a.answer.Allowed {
		p.refuse(w, r, a.answer)
		return
	}
	if wantsUpgrade(r) {
		p.tunnels.Add(1)
		defer p.tunnels.Done()
	}
	p.forward(w, openTab(w, r, a))
}

// malformed finds what the server lets in but cannot be forwarded, and would be
// blamed on the upstream: a target that is no path, a space that HTTP/2 allows
// and that splits an HTTP/1.1 request line, or an unprintable protocol name.
func malformed(r *http.Request) bool {
	return r.URL.Opaque != "" || strings.Contains(r.RequestURI, " ") ||
		strings.ContainsFunc(r.Header.Get("Upgrade"), func(c rune) bool { return c < ' ' || c > '~' })
}

func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, answer enforcement.Answer) {
	if r.ProtoMajor == 1 {
		if p.draining.Load() {
			w.Header().Set("Connection", "close")
		} else if r.ContentLength != 0 {
			// To keep the connection, net/http skips the body before it answers.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(discardTimeout))
		}
	}
	httprpc.Refuse(w, r, answer)
}
