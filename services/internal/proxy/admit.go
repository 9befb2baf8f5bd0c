package proxy

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
)

// An admission is what the proxy made of a request.
type admission struct {
	request enforcement.Request
	// readings are nil if the service has no quotas.
	readings httprpc.Readings
	answer   enforcement.Answer
}

// admit decides r, unless its pass shows that an earlier point has, and leaves
// in its headers only the caller and the pass that the upstream should get.
func (p *Proxy) admit(r *http.Request) admission {
	namer, keys := p.settings.namer, p.settings.keys
	a := admission{request: enforcement.Request{Service: p.cfg.Service, Procedure: p.procedure(r)}}
	if p.cfg.TLSClientCA != "" {
		a.request.Caller = httprpc.CertificateCaller(r.TLS)
		r.Header.Set(namer.CallerHeader(), a.request.Caller)
	} else {
		a.request.Caller = namer.Caller(r.Header)
	}
	a.readings = namer.Readings(p.limiter.QuotaAttributes(p.cfg.Service),
		httprpc.Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Peer: r.RemoteAddr, Header: r.Header})

	// A pass signs the headers as they are sent, as the first release does.
	c := pass.Claim{
		Service:   p.cfg.Service,
		Caller:    r.Header.Get(namer.CallerHeader()),
		Procedure: cmp.Or(r.Header.Get(p.settings.procedureHeader), a.request.Procedure),
		Method:    r.Method,
		Target:    r.RequestURI,
	}
	shown := r.Header.Get(pass.Header)
	r.Header.Del(pass.Header)

	if shown != "" && keys.Redeem(time.Now(), c, shown) {
		// The same pass goes on, so that none can be traded for a fresh one.
		if p.cfg.PassUpstream {
			r.Header.Set(pass.Header, shown)
		}
		a.answer.Allowed = true
		return a
	}
	// Under its own context a client could cut the wait short, and so be judged by this process's count alone.
	a.answer = a.readings.Check(context.Background(), p.limiter, a.request)
	if a.answer.Allowed && p.cfg.PassUpstream {
		r.Header.Set(pass.Header, keys.Issue(time.Now(), c))
	}
	return a
}

func (p *Proxy) procedure(r *http.Request) string {
	return p.settings.namer.Procedure(r.Header, r.Method, httprpc.RawPath(r.URL))
}
