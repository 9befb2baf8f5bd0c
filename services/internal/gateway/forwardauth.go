package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

const (
	checkPath = "/check/"

	uriHeader    = "X-Forwarded-Uri"
	methodHeader = "X-Forwarded-Method"
	hostHeader   = "X-Forwarded-Host"
	forHeader    = "X-Forwarded-For"
)

// forwardAuth answers /check/<service> with 200 to admit, or with the refusal
// for the proxy to relay.
type forwardAuth struct {
	limiter *enforcement.Limiter
	namer   *httprpc.Namer
	answers answers
}

func (f *forwardAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		// To keep the connection, net/http would wait for the body before it
		// answers, and nginx can announce a body that it never sends.
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	}
	service := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, checkPath), "/")
	if service == "" || len(service) > schema.MaxServiceLen {
		f.answers.invalid.Inc()
		http.Error(w, fmt.Sprintf("want %s<service>, with a name of 1 to %d bytes", checkPath, schema.MaxServiceLen), http.StatusBadRequest)
		return
	}

	f.limiter.Follow(service, rulesWait)
	// The check's query comes from the proxy's config, and the client's is in uriHeader.
	options := r.URL.Query()
	asked := forwarded(r, options.Get("address") == "forwarded")
	a := f.namer.Readings(f.limiter.QuotaAttributes(service), asked).Check(context.WithoutCancel(r.Context()), f.limiter, enforcement.Request{
		Service:   service,
		Caller:    f.namer.Caller(r.Header),
		Procedure: f.namer.Procedure(r.Header, asked.Method, asked.Target),
	})
	f.answers.count(a.Allowed)
	// Never as gRPC, whose refusals have status 200, which here means yes.
	message := httprpc.SetAnswer(w.Header(), a, false)
	switch {
	case a.Allowed:
	case options.Get("status") == "403":
		http.Error(w, message, http.StatusForbidden) // for nginx, whose auth_request turns 429 into 500
	default:
		http.Error(w, message, http.StatusTooManyRequests)
	}
}

// forwarded returns the request that r asks about. If the proxy vouches for the last
// address in X-Forwarded-For, that is taken as the peer.
func forwarded(r *http.Request, vouched bool) httprpc.Request {
	asked := httprpc.Request{
		Method: r.Header.Get(methodHeader), Host: r.Header.Get(hostHeader), Target: r.Header.Get(uriHeader),
		Peer: r.RemoteAddr, Header: r.Header,
	}
	if hops := strings.Join(r.Header[forHeader], ","); vouched && hops != "" {
		last := strings.LastIndexByte(hops, ',')
		asked.Peer, asked.Header = strings.TrimSpace(hops[last+1:]), maps.Clone(r.Header)
		delete(asked.Header, forHeader)
		if last >= 0 {
			asked.Header.Set(forHeader, hops[:last])
		}
	}
	return asked
}
