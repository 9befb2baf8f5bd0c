package point

import (
	"context"
	"sync/atomic"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
)

// An admission, in a context, says that a request to a service was admitted.
// Contexts are handed on to other requests, so it also says which.
type admission struct {
	point          *Point
	caller, target string
	// outer is the one that the context held before.
	outer *admission
	// bill is nil unless the request is being served, and its service has quotas.
	bill *bill
	// serving is set once a server has the request. What is sent from then on is
	// a handler's own call.
	serving bool
	// sent ends a calling side's admission, which a stream's context would keep.
	sent atomic.Bool
}

// A bill says which counters a request's later costs go to.
type bill struct {
	request  enforcement.Request
	readings httprpc.Readings
}

type admissionKey struct{}

func latest(ctx context.Context) *admission {
	a, _ := ctx.Value(admissionKey{}).(*admission)
	return a
}

func (p *Point) newAdmission(ctx context.Context, r Request) *admission {
	return &admission{point: p, caller: r.Caller, target: r.Target, outer: latest(ctx)}
}

func (p *Point) admissionOf(ctx context.Context, r Request) *admission {
	a := latest(ctx)
	for a != nil && a.point.service != p.service {
		a = a.outer
	}
	if a == nil || a.caller != r.Caller || a.target != r.Target || a.sent.Load() {
		return nil
	}
	return a
}

// Charge adds a cost to the request that is being served under ctx, for each
// service that admitted it.
func Charge(ctx context.Context, cost uint32) {
	served := latest(ctx)
	for served != nil && !served.serving {
		served = served.outer
	}
	for a := served; a != nil && a.serving && a.target == served.target; a = a.outer {
		if a.bill != nil {
			r := a.bill.request
			r.Cost = cost
			a.bill.readings.Charge(a.point.limiter, r)
		}
	}
}
