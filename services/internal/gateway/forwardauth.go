package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

const (
	checkPath = "/check/"
	uriHeader = "X-Forwarded-Uri"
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
	d := f.limiter.Decide(enforcement.Request{
		Service:   service,
		Caller:    f.namer.Caller(r.Header),
		Procedure: f.namer.Procedure(r.Header, "", r.Header.Get(uriHeader)),
	})
	if d.Allowed {
		f.answers.ok.Inc()
		return
	}
	f.answers.overLimit.Inc()
	status := http.StatusTooManyRequests
	if r.URL.Query().Get("status") == "403" {
		status = http.StatusForbidden // for nginx, whose auth_request turns 429 into 500
	}
	// Never as gRPC, whose refusals have status 200, which here means yes.
	http.Error(w, httprpc.SetAnswer(w.Header(), enforcement.Answer{Decision: d}, false), status)
}
