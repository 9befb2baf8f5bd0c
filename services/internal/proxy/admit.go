package proxy

import (
	"net/http"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
)

// admit decides r, unless its pass shows that an earlier point has, and leaves
// in its headers only the caller and the pass that the upstream should get.
func (p *Proxy) admit(r *http.Request) enforcement.Decision {
	namer, keys := p.settings.namer, p.settings.keys
	if p.cfg.TLSClientCA != "" {
		r.Header.Set(namer.CallerHeader(), httprpc.CertificateCaller(r.TLS))
	}
	c := pass.Claim{
		Service:   p.cfg.Service,
		Caller:    namer.Caller(r.Header),
		Procedure: namer.Procedure(r.Header, httprpc.RawPath(r.URL)),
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
		return enforcement.Decision{Allowed: true}
	}
	d := p.decider.Decide(enforcement.Request{Service: c.Service, Caller: c.Caller, Procedure: c.Procedure})
	if d.Allowed && p.cfg.PassUpstream {
		r.Header.Set(pass.Header, keys.Issue(time.Now(), c))
	}
	return d
}
