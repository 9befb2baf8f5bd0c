// Package point is what the HTTP and gRPC middleware share: deciding a request
// unless an earlier point of enforcement already has.
package point

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
)

// rulesWait is how long a new Point waits for its service's rules.
const rulesWait = time.Second

// Config is what both sides of both protocols are told.
type Config struct {
	Service     string
	Naming      httprpc.Naming
	PassKeyFile string
}

// A Point enforces the limits of one service, on one side of the network.
type Point struct {
	*httprpc.Namer
	limiter *enforcement.Limiter
	service string
	keys    *pass.Keyring
}

// NewServer reports all the problems of a serving side's settings together.
func NewServer(limiter *enforcement.Limiter, cfg Config, byCertificate bool) (*Point, error) {
	p, err := newPoint(limiter, cfg)
	if byCertificate && cfg.Naming.CallerHeader != "" {
		err = errors.Join(err, errors.New("the caller comes from a header or from a certificate, not both"))
	}
	return p, err
}

// NewClient reports all the problems of a calling side's settings together.
func NewClient(limiter *enforcement.Limiter, cfg Config, caller string) (*Point, error) {
	p, err := newPoint(limiter, cfg)
	// Anything else would be refused or respelled on its way in a header.
	if caller == "" || caller != strings.TrimSpace(caller) || strings.ContainsFunc(caller, func(c rune) bool { return c < ' ' || c > '~' }) {
		err = errors.Join(err, fmt.Errorf("caller %q: want printable ASCII with no space at either end", caller))
	}
	return p, err
}

func newPoint(limiter *enforcement.Limiter, cfg Config) (*Point, error) {
	namer, namerErr := httprpc.NewNamer(cfg.Naming)
	keys, keysErr := pass.Load(cfg.PassKeyFile)
	err := errors.Join(httprpc.CheckService(cfg.Service), namerErr, keysErr)
	if limiter == nil {
		err = errors.Join(err, errors.New("the limiter is nil"))
	}
	if err == nil {
		limiter.Follow(cfg.Service, rulesWait)
	}
	return &Point{Namer: namer, limiter: limiter, service: cfg.Service, keys: keys}, err
}

// A Request is one HTTP request or gRPC call.
type Request struct {
	Caller, Procedure string
	// Method and Target are as in the request line.
	Method, Target string
	Cost           uint32
}

// An admission, in a context, says that a request to a service was admitted.
// Contexts are handed on to other requests, so it also says which.
type admission struct {
	caller, target string
	// serving is set once a server has the request. What is sent from then on is
	// a handler's own call.
	serving bool
	// sent ends a calling side's admission, which a stream's context would keep.
	sent atomic.Bool
}

type admissionKey struct{ service string }

func (p *Point) admissionOf(ctx context.Context, r Request) *admission {
	a, ok := ctx.Value(admissionKey{p.service}).(*admission)
	if !ok || a.caller != r.Caller || a.target != r.Target || a.sent.Load() {
		return nil
	}
	return a
}

// Receive decides a request that came with the pass shown, which may be "". If
// it is allowed, it is to be served under the context returned.
func (p *Point) Receive(ctx context.Context, r Request, shown string) (context.Context, enforcement.Decision) {
	d := enforcement.Decision{Allowed: true}
	redeemed := shown != "" && p.keys.Redeem(time.Now(), p.claim(r), shown)
	if !redeemed && p.admissionOf(ctx, r) == nil {
		if d = p.decide(r); !d.Allowed {
			return ctx, d
		}
	}
	return context.WithValue(ctx, admissionKey{p.service}, &admission{caller: r.Caller, target: r.Target, serving: true}), d
}

// Send decides an outgoing request and, if it is allowed, calls send with the
// context and the pass to send it with. Without a key the pass is "".
func (p *Point) Send(ctx context.Context, r Request, send func(ctx context.Context, issued string)) enforcement.Decision {
	d := enforcement.Decision{Allowed: true}
	if earlier := p.admissionOf(ctx, r); earlier == nil || earlier.serving {
		if d = p.decide(r); !d.Allowed {
			return d
		}
	}
	a := &admission{caller: r.Caller, target: r.Target}
	defer a.sent.Store(true)
	send(context.WithValue(ctx, admissionKey{p.service}, a), p.keys.Issue(time.Now(), p.claim(r)))
	return d
}

func (p *Point) decide(r Request) enforcement.Decision {
	return p.limiter.Decide(enforcement.Request{Service: p.service, Caller: r.Caller, Procedure: r.Procedure, Cost: r.Cost})
}

func (p *Point) claim(r Request) pass.Claim {
	return pass.Claim{Service: p.service, Caller: r.Caller, Procedure: r.Procedure, Method: r.Method, Target: r.Target}
}
