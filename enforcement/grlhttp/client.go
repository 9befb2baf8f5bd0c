package grlhttp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/internal/point"
)

// ClientConfig describes a Transport. Service and Caller are required.
type ClientConfig struct {
	// Service is the name that rules know the server by.
	Service string
	// Caller is the name that they know this program by.
	Caller string
	// CallerHeader carries Caller to the server. The default is Rpc-Caller.
	CallerHeader string
	// Routes, such as /users/{id} and POST /orders, name the requests that match them.
	// Give those that the server uses. Others are named by their cleaned path.
	Routes []string
	// Cost, if set, says how many requests this one counts as. Zero means 1.
	Cost func(*http.Request) uint32
	// PassKeyFile holds the key with which to tell the server that a request has
	// been counted. Without it, a server that also enforces counts it again.
	PassKeyFile string
	// Base sends the requests that are allowed. The default is http.DefaultTransport.
	Base http.RoundTripper
}

// Transport returns a RoundTripper for requests to one service. It answers a
// dropped request itself, with the response that the server would have sent.
func Transport(limiter *enforcement.Limiter, cfg ClientConfig) (http.RoundTripper, error) {
	p, err := point.NewClient(limiter, point.Config{
		Service:     cfg.Service,
		Naming:      httprpc.Naming{CallerHeader: cfg.CallerHeader, Routes: cfg.Routes},
		PassKeyFile: cfg.PassKeyFile,
	}, cfg.Caller)
	if err != nil {
		return nil, fmt.Errorf("grlhttp: %w", err)
	}
	if cfg.Base == nil {
		cfg.Base = http.DefaultTransport
	}
	return &transport{cfg, p}, nil
}

type transport struct {
	cfg   ClientConfig
	point *point.Point
}

func (t *transport) RoundTrip(r *http.Request) (res *http.Response, err error) {
	if redirectedAway(r) {
		return t.cfg.Base.RoundTrip(r)
	}
	method, target := cmp.Or(r.Method, http.MethodGet), r.URL.RequestURI()
	request := point.Request{
		Caller:    t.cfg.Caller,
		Procedure: t.point.Procedure(nil, method, target),
		Method:    method,
		Target:    target,
		Cost:      cost(t.cfg.Cost, r),
	}
	if needs := t.point.Needs(); needs != nil {
		request.Readings = t.point.Readings(needs, httprpc.Request{Method: method, Host: cmp.Or(r.Host, r.URL.Host), Target: target, Header: t.stamp(r.Header, "")})
	}
	answer := t.point.Send(r.Context(), request, func(ctx context.Context, issued string) {
		out := r.WithContext(ctx)
		out.Header = t.stamp(r.Header, issued)
		res, err = t.cfg.Base.RoundTrip(out) //nolint:bodyclose // it is returned
	})
	if !answer.Allowed {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must, and the refusal is the answer
		}
		res = refusal(r, answer)
	} else if res != nil && res.Header != nil {
		httprpc.SetAnswer(res.Header, answer, false)
	}
	if res != nil {
		res.Request = r // and not the copy, which holds the pass
	}
	return res, err
}

// CloseIdleConnections is what http.Client looks for in its transport.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.cfg.Base}).CloseIdleConnections()
}

// stamp returns a copy of h with the caller and the pass.
func (t *transport) stamp(h http.Header, issued string) http.Header {
	out := h.Clone()
	if out == nil {
		out = http.Header{}
	}
	out.Set(t.point.CallerHeader(), t.cfg.Caller)
	out.Del(pass.Header)
	if issued != "" {
		out.Set(pass.Header, issued)
	}
	return out
}

// redirectedAway reports whether redirects have led r to another host, which is
// not the service and must not be handed a pass for it.
func redirectedAway(r *http.Request) bool {
	first := r
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	return first.URL.Host != r.URL.Host
}

func refusal(r *http.Request, answer enforcement.Answer) *http.Response {
	w := recorder{header: http.Header{}}
	httprpc.Refuse(&w, r, answer)
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", w.status, http.StatusText(w.status)),
		StatusCode: w.status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        w.header,
		Body:          io.NopCloser(&w.Buffer),
		ContentLength: int64(w.Len()),
	}
}

// A recorder keeps the answer that a server would have sent.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (w *recorder) Header() http.Header    { return w.header }
func (w *recorder) WriteHeader(status int) { w.status = status }
