package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/grl/grl/enforcement/httprpc"
)

// A tab follows an admitted request to a service with quotas, until its response ends.
type tab struct {
	admission
	// own are the headers of the client's response, before the upstream's are added.
	own     http.Header
	charged uint32
}

type tabKey struct{}

// openTab returns the request to forward in place of r.
func openTab(w http.ResponseWriter, r *http.Request, a admission) *http.Request {
	if a.readings == nil {
		return r
	}
	httprpc.SetAnswer(w.Header(), a.answer, false) // in case the proxy has to answer itself
	return r.WithContext(context.WithValue(r.Context(), tabKey{}, &tab{admission: a, own: w.Header(), charged: 1}))
}

// settle puts a request's balance in the upstream's response, and takes its cost out.
func (p *Proxy) settle(res *http.Response) {
	t, _ := res.Request.Context().Value(tabKey{}).(*tab)
	if t != nil {
		delete(t.own, httprpc.PolicyHeader)
		delete(t.own, httprpc.BalanceHeader)
		httprpc.SetAnswer(res.Header, t.answer, false)
	}
	if p.settings.costHeader == "" {
		return
	}
	p.takeCost(t, res.Header)
	delete(res.Trailer, p.settings.costHeader) // so that it is not announced
	if res.StatusCode != http.StatusSwitchingProtocols {
		res.Body = &endWatcher{res.Body, func() { p.takeCost(t, res.Trailer) }}
	}
}

// takeCost charges what the cost in h adds to that charged so far. It removes the
// header, so that a proxy in front of this one does not charge it again.
func (p *Proxy) takeCost(t *tab, h http.Header) {
	values := h[p.settings.costHeader]
	delete(h, p.settings.costHeader)
	if t == nil {
		return
	}
	for _, text := range values {
		whole, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || !(whole >= 0) || math.IsInf(whole, 0) {
			p.badCosts.warn(fmt.Sprintf("%s: %.40q is not a number of 0 or more", p.settings.costHeader, text))
			continue
		}
		if cost := uint32(min(math.Ceil(whole), math.MaxUint32)); cost > t.charged {
			t.request.Cost, t.charged = cost-t.charged, cost
			t.readings.Charge(p.limiter, t.request)
		}
	}
}

// An endWatcher is a body that tells when its trailers are there.
type endWatcher struct {
	io.ReadCloser
	ended func()
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		w.ended()
	}
	return n, err
}
