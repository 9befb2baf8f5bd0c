// Package grlhttp enforces global rate limits and quotas in net/http servers and clients.
//
// A dropped request gets 429 with Retry-After and Grl-Rule, as from grl proxy.
// One that meets this package twice in a process is counted once. So is one that
// meets it in two processes, if both have the same PassKeyFile.
package grlhttp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/internal/point"
)

// ServerConfig describes Middleware. Only Service is required.
type ServerConfig struct {
	// Service is the name that rules know this server by.
	Service string
	// CallerHeader names the caller, and is believed. The default is Rpc-Caller.
	// One that holds a credential, such as Authorization, names it by a digest.
	CallerHeader string
	// CallerFromCertificate names the caller by the client certificate that the
	// TLS handshake verified, and never by a header: its SPIFFE ID, else its first
	// DNS name, else its common name. Without one the caller is unknown.
	CallerFromCertificate bool
	// Routes, such as /users/{id}, name the requests that no ServeMux pattern does.
	// One with a method, such as POST /orders, goes before the pattern.
	Routes []string
	// TrustedProxies are the addresses and ranges, such as 10.0.0.0/8, whose
	// X-Forwarded-For gives a request's address. Otherwise that is the peer's.
	TrustedProxies []string
	// Cost, if set, says how many requests this one counts as. Zero means 1.
	Cost func(*http.Request) uint32
	// PassKeyFile holds the key that earlier points of enforcement share. A request
	// that one of them admitted is not counted again, so whoever has the key can
	// exempt any request from every limit.
	PassKeyFile string
}

// Middleware returns a function that puts limiter in front of a handler.
//
// Around an http.ServeMux, or around a handler registered on one, it names the
// procedure by the path of the matching pattern, such as /users/{id}. Otherwise
// the procedure is the matching one of cfg.Routes, or the cleaned path.
func Middleware(limiter *enforcement.Limiter, cfg ServerConfig) (func(http.Handler) http.Handler, error) {
	p, err := point.NewServer(limiter, point.Config{
		Service:     cfg.Service,
		Naming:      httprpc.Naming{CallerHeader: cfg.CallerHeader, Routes: cfg.Routes, TrustedProxies: cfg.TrustedProxies},
		PassKeyFile: cfg.PassKeyFile,
	}, cfg.CallerFromCertificate)
	if err != nil {
		return nil, fmt.Errorf("grlhttp: %w", err)
	}
	return func(next http.Handler) http.Handler { return &handler{cfg, p, next} }, nil
}

// Charge adds n to what the request that is being served under ctx has cost its
// quotas, for a cost that only the handler knows. It never waits, and may take a
// key past its quota, so that the next request is refused. Limits are not charged.
// Outside Middleware it does nothing.
func Charge(ctx context.Context, n uint32) { point.Charge(ctx, n) }

type handler struct {
	cfg   ServerConfig
	point *point.Point
	next  http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := point.Request{
		Caller:    h.caller(r),
		Procedure: h.procedure(r),
		Method:    r.Method,
		Target:    target(r),
		Cost:      cost(h.cfg.Cost, r),
	}
	request.Readings = h.point.Readings(h.point.Needs(), httprpc.Request{Method: r.Method, Host: r.Host, Target: request.Target, Peer: r.RemoteAddr, Header: r.Header})
	ctx, answer := h.point.Receive(r.Context(), request, r.Header.Get(pass.Header))
	if !answer.Allowed {
		httprpc.Refuse(w, r, answer)
		return
	}
	httprpc.SetAnswer(w.Header(), answer, false)
	admitted := r.WithContext(ctx)
	if _, shown := r.Header[pass.Header]; shown {
		admitted.Header = r.Header.Clone()
		admitted.Header.Del(pass.Header)
	}
	// Outer middleware looks in its own request for the mux's pattern, and
	// net/http for the temporary files of an upload, which it deletes.
	defer func() { r.Pattern, r.MultipartForm = admitted.Pattern, admitted.MultipartForm }()
	h.next.ServeHTTP(w, admitted)
}

func (h *handler) caller(r *http.Request) string {
	if h.cfg.CallerFromCertificate {
		return httprpc.CertificateCaller(r.TLS)
	}
	return r.Header.Get(h.point.CallerHeader())
}

func (h *handler) procedure(r *http.Request) string {
	pattern := r.Pattern
	for mux, ok := h.next.(*http.ServeMux); ok; {
		next, matched := mux.Handler(r)
		if matched != "/" {
			pattern = cmp.Or(matched, pattern)
		}
		mux, ok = next.(*http.ServeMux)
	}
	return h.point.MuxProcedure(pattern, r.Method, httprpc.RawPath(r.URL))
}

// target is the path and query as they were sent, which http.StripPrefix and the
// like leave alone. A request that was made in this process has only its URL.
func target(r *http.Request) string {
	if r.RequestURI != "" {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}

func cost(of func(*http.Request) uint32, r *http.Request) uint32 {
	if of == nil {
		return 1
	}
	return of(r)
}
