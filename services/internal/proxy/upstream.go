package proxy

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/httprpc/respond"
)

const (
	connectTimeout      = 5 * time.Second
	upstreamIdleTimeout = 90 * time.Second
	maxIdleConnections  = 1024
	// flushInterval bounds how long part of a response of known length waits in
	// a buffer. One of unknown length is flushed at every write.
	flushInterval  = 100 * time.Millisecond
	copyBufferSize = 32 << 10
)

// An upstream forwards each kind of request over the protocol that it needs.
type upstream struct {
	target              *url.URL
	plain, tunnel, grpc *httputil.ReverseProxy
	namer               *httprpc.Namer
	transports          []*http.Transport
	// vouched are the headers that admit has set or signed.
	vouched []string
}

func newUpstream(cfg Config, s settings, failures *failures, settle func(*http.Response)) *upstream {
	u := &upstream{target: s.upstream, namer: s.namer}
	onResponse := func(res *http.Response) error {
		failures.watchBody(res)
		settle(res)
		return nil
	}
	if cfg.TLSClientCA != "" || cfg.PassUpstream {
		u.vouched = []string{s.namer.CallerHeader(), pass.Header}
	}
	via := func(http2 bool, responseTimeout, flush time.Duration) *httputil.ReverseProxy {
		var protocols http.Protocols
		protocols.SetHTTP1(!http2)
		protocols.SetHTTP2(http2)
		protocols.SetUnencryptedHTTP2(http2)
		// Proxy stays nil, so HTTP_PROXY is never used. Dead peers are left to TCP
		// keep-alives, because gRPC servers hang up on clients that send pings.
		transport := &http.Transport{
			Protocols:              &protocols,
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:        s.upstreamTLS.Clone(),
			TLSHandshakeTimeout:    connectTimeout,
			ResponseHeaderTimeout:  responseTimeout,
			ExpectContinueTimeout:  time.Second,
			IdleConnTimeout:        upstreamIdleTimeout,
			MaxIdleConnsPerHost:    maxIdleConnections,
			MaxResponseHeaderBytes: http.DefaultMaxHeaderBytes,
			DisableCompression:     true, // or it would add Accept-Encoding
		}
		u.transports = append(u.transports, transport)
		return &httputil.ReverseProxy{
			Rewrite:        u.rewrite,
			Transport:      transport,
			FlushInterval:  flush,
			BufferPool:     copyBuffers{},
			ModifyResponse: onResponse,
			ErrorHandler:   failures.answer,
			ErrorLog:       log.New(io.Discard, "", 0), // watchBody reports the same errors
		}
	}
	u.plain = via(cfg.UpstreamHTTP2, cfg.ResponseTimeout, flushInterval)
	u.tunnel = via(false, cfg.ResponseTimeout, flushInterval)
	// A gRPC stream may send no headers until its first message, and a timed
	// flush would split a trailers-only response in two.
	u.grpc = via(true, 0, 0)
	return u
}

// forward passes r on. With last set, an HTTP/1.1 client is asked to reconnect.
func (u *upstream) forward(w http.ResponseWriter, r *http.Request, last bool) {
	e, r := newExchange(w, r, last)
	switch {
	case wantsUpgrade(r):
		u.tunnel.ServeHTTP(e, r)
	case respond.IsGRPC(r.Header):
		u.grpc.ServeHTTP(e, r)
	default:
		u.plain.ServeHTTP(e, r)
	}
}

func (u *upstream) close() {
	for _, t := range u.transports {
		t.CloseIdleConnections()
	}
}

// wantsUpgrade leaves out upgrades to another form of HTTP, since the requests
// inside such a tunnel would never be counted. They are served as they came.
func wantsUpgrade(r *http.Request) bool {
	to := strings.ToLower(r.Header.Get("Upgrade"))
	return to != "" && !strings.Contains(to, "h2") && !strings.Contains(to, "http/") && !strings.Contains(to, "tls/")
}

// rewrite aims a request at the upstream and undoes ReverseProxy's tidying.
func (u *upstream) rewrite(pr *httputil.ProxyRequest) {
	in, out := pr.In, pr.Out
	out.URL.Scheme, out.URL.Host = u.target.Scheme, u.target.Host
	out.URL.RawQuery = in.URL.RawQuery
	// Opaque is sent byte for byte, unless it starts like a host name.
	if !strings.HasPrefix(in.URL.RawPath, "//") {
		out.URL.Opaque = in.URL.RawPath
	}
	// The values arrive after the body, in the map that the server holds.
	out.Trailer = in.Trailer
	if !wantsUpgrade(in) {
		out.Header.Del("Connection")
		out.Header.Del("Upgrade")
	}

	// The upstream trusts this proxy, and must not take a stranger's word for its own.
	if !u.namer.Distrusts(in.RemoteAddr) {
		restore(pr, httprpc.ForwardedFor)
	}
	pr.SetXForwarded()
	// A sidecar stands behind an edge that knows these better.
	restore(pr, "Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto")
	// Or a client could remove them, by listing them in Connection.
	restore(pr, u.vouched...)
}

func restore(pr *httputil.ProxyRequest, headers ...string) {
	for _, name := range headers {
		if values, ok := pr.In.Header[name]; ok {
			pr.Out.Header[name] = values
		}
	}
}

type copyBuffers struct{}

var copyBufferPool = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

func (copyBuffers) Get() []byte  { return copyBufferPool.Get().(*[copyBufferSize]byte)[:] }
func (copyBuffers) Put(b []byte) { copyBufferPool.Put((*[copyBufferSize]byte)(b)) }
