// Package point is what the HTTP and gRPC middleware share: deciding a request
// unless an earlier point of enforcement already has.
package point

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/schema"
)

// rulesWait is how long a new Point waits for its service's rules.
const rulesWait = time.Second

// Config is what both sides of both protocols are told.
type Config struct {
	Service     string
	Naming      httprpc.Naming
	PassKeyFile string
}

// A Point enforces the rules of one service, on one side of the network.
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
		if schema.IsCredential(cfg.Naming.CallerHeader) && caller != "" {
			caller = "(a credential)"
		}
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

// Needs returns the attributes that the service's quotas look at, or nil if it has none.
func (p *Point) Needs() map[string]bool { return p.limiter.QuotaAttributes(p.service) }

// A Request is one HTTP request or gRPC call.
type Request struct {
	// Caller is as it is sent, and so may be a credential.
	Caller, Procedure string
	// Method and Target are as in the request line.
	Method, Target string
	Cost           uint32
	Readings       httprpc.Readings
}

var allowed = enforcement.Answer{Decision: enforcement.Decision{Allowed: true}}

// Receive decides a request that came with the pass shown, which may be "". If
// it is allowed, it is to be served under the context returned.
func (p *Point) Receive(ctx context.Context, r Request, shown string) (context.Context, enforcement.Answer) {
	answer := allowed
	redeemed := shown != "" && p.keys.Redeem(time.Now(), p.claim(r), shown)
	earlier := p.admissionOf(ctx, r)
	if earlier != nil && earlier.serving {
		return ctx, answer
	}
	if !redeemed && earlier == nil {
		// Under its own context a client could cut the wait short, and so be judged by this process's count alone.
		if answer = r.Readings.Check(context.Background(), p.limiter, p.named(r)); !answer.Allowed { //nolint:contextcheck // as above
			return ctx, answer
		}
	}
	a := p.newAdmission(ctx, r)
	a.serving = true
	if r.Readings != nil {
		a.bill = &bill{p.named(r), r.Readings}
	}
	return context.WithValue(ctx, admissionKey{}, a), answer
}

// Send decides an outgoing request and, if it is allowed, calls send with the
// context and the pass to send it with. Without a key the pass is "".
func (p *Point) Send(ctx context.Context, r Request, send func(ctx context.Context, issued string)) enforcement.Answer {
	answer := allowed
	if earlier := p.admissionOf(ctx, r); earlier == nil || earlier.serving {
		if answer = r.Readings.Check(ctx, p.limiter, p.named(r)); !answer.Allowed {
			return answer
		}
	}
	a := p.newAdmission(ctx, r)
	defer a.sent.Store(true)
	send(context.WithValue(ctx, admissionKey{}, a), p.keys.Issue(time.Now(), p.claim(r)))
	return answer
}

func (p *Point) named(r Request) enforcement.Request {
	return enforcement.Request{Service: p.service, Caller: p.CallerNamedBy(r.Caller), Procedure: r.Procedure, Cost: r.Cost}
}

func (p *Point) claim(r Request) pass.Claim {
	return pass.Claim{Service: p.service, Caller: r.Caller, Procedure: r.Procedure, Method: r.Method, Target: r.Target}
}
