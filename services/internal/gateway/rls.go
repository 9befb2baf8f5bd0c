package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// Envoy admits a request whose call fails, so only its config may decide whether a
// call is within these. Nothing that a client sends is a reason for an error.
const (
	maxDescriptors = 1024
	maxEntries     = 64
)

// rateLimitService is Envoy's rate limit service, version 3.
type rateLimitService struct {
	limiter *enforcement.Limiter
	mapper  *descriptor.Mapper
	extras  Extras
	metrics *metrics
}

// A question is one descriptor, and what became of it.
type question struct {
	enforcement.Descriptor
	sent *common.RateLimitDescriptor
	// service is "" for a descriptor that is not judged.
	service string
	answer  enforcement.Answer
}

func (s *rateLimitService) ShouldRateLimit(ctx context.Context, req *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if err := validate(req); err != nil {
		s.metrics.rls.invalid.Inc()
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	questions := s.questions(req)
	judging, cancel := answerInTime(ctx)
	defer cancel()
	judged := append(make([]string, 0, 4), "")
	for i := range questions {
		if service := questions[i].service; !slices.Contains(judged, service) {
			judged = append(judged, service)
			s.limiter.Follow(service, waitWithin(ctx))
			s.judge(judging, service, questions, req.GetHitsAddend())
		}
	}
	res := s.extras.response(req, questions)
	s.metrics.rls.count(res.GetOverallCode() == rls.RateLimitResponse_OK)
	return res, nil
}

// waitWithin leaves half of a call's time for the answer, since Envoy may be set
// to refuse a request whose call times out.
func waitWithin(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(rulesWait, time.Until(deadline)/2)
	}
	return rulesWait
}

// answerInTime ends a wait for NATS while Envoy still listens, since it admits a request
// whose call times out. A client that hangs up does not end it, or that would be a way
// to be judged on one gateway's own count.
func answerInTime(call context.Context) (context.Context, context.CancelFunc) {
	const ample = 60 * time.Millisecond // the limiter stops waiting well before this
	if deadline, ok := call.Deadline(); ok && time.Until(deadline) < ample {
		return context.WithTimeout(context.WithoutCancel(call), time.Until(deadline)*3/4)
	}
	return context.WithoutCancel(call), func() {}
}

// overrideWindows are as long as envoyproxy/ratelimit makes them.
var overrideWindows = map[envoytype.RateLimitUnit]schema.Window{
	envoytype.RateLimitUnit_SECOND: schema.Second,
	envoytype.RateLimitUnit_MINUTE: schema.Minute,
	envoytype.RateLimitUnit_HOUR:   schema.Hour,
	envoytype.RateLimitUnit_DAY:    schema.Day,
	envoytype.RateLimitUnit_MONTH:  30 * schema.Day,
	envoytype.RateLimitUnit_YEAR:   365 * schema.Day,
}

func (s *rateLimitService) questions(req *rls.RateLimitRequest) []question {
	questions := make([]question, len(req.GetDescriptors()))
	for i, d := range req.GetDescriptors() {
		q := &questions[i]
		q.sent, q.answer.Allowed = d, true
		// Envoy sends an empty descriptor when all its headers are optional and absent.
		if len(d.GetEntries()) == 0 {
			continue
		}
		q.Entries = make([]schema.Entry, len(d.GetEntries()))
		for j, e := range d.GetEntries() {
			q.Entries[j] = schema.Entry{Key: e.GetKey(), Value: e.GetValue()}
		}
		q.service = s.mapper.Service(req.GetDomain(), q.Entries)
		q.Count, q.Window = d.GetLimit().GetRequestsPerUnit(), overrideWindows[d.GetLimit().GetUnit()]
		if d.GetLimit() != nil && q.Window == 0 {
			s.metrics.overrides.Inc()
		}
	}
	if !slices.ContainsFunc(questions, func(q question) bool { return q.service != "" }) {
		questions[0].service = req.GetDomain() // a rule for the whole service still holds
	}
	return questions
}

// judge takes the questions about one service as one request.
func (s *rateLimitService) judge(ctx context.Context, service string, all []question, requestHits uint32) {
	secrets := descriptor.SecretsOf(s.limiter, service)
	// Those with a procedure entry go first, so that a request is known by its path
	// and not by, say, its address.
	questions, leading := make([]*question, 0, 4), 0
	for i := range all {
		if q := &all[i]; q.service == service {
			at := len(questions)
			if q.Procedure = s.mapper.Procedure(q.Entries, secrets); q.Procedure != "" {
				at, leading = leading, leading+1
			}
			questions = slices.Insert(questions, at, q)
		}
	}
	parts, attributes := make([]enforcement.Part, 0, len(questions)), make([]enforcement.Attributes, 0, len(questions))
	counted := make([]*question, 0, 4)
	for _, q := range questions {
		q.Procedure = cmp.Or(q.Procedure, questions[0].Procedure)
		p := enforcement.Part{Descriptor: &q.Descriptor, Cost: max(requestHits, 1)}
		hidden := secrets
		if q.Window.Valid() {
			hidden = secrets.WithOwnLimit()
		}
		p.Caller, p.Procedure = s.mapper.Names(q.Entries, hidden)
		// In a request 0 means unset, and in a descriptor it means 0.
		if own := q.sent.GetHitsAddend(); own != nil {
			p.Cost = uint32(min(own.GetValue(), math.MaxUint32))
			p.Peek, p.AfterPeek = p.Cost == 0, p.Cost > 0
		}
		if !q.sent.GetIsNegativeHits() {
			parts, attributes, counted = append(parts, p), append(attributes, s.mapper.Attributes(q.Entries, secrets.Needs)), append(counted, q)
			continue
		}
		q.answer.Quota = s.limiter.Refund(ctx, service, p, s.mapper.Attributes(q.Entries, secrets.Needs))
		if q.balance().Rule == "" {
			s.metrics.negativeHits.Inc() // a limit has no balance to refund
		}
	}
	if len(parts) == 0 {
		return
	}
	for i, answer := range s.limiter.CheckParts(ctx, service, parts, attributes) {
		counted[i].answer = answer
	}
}

func validate(req *rls.RateLimitRequest) error {
	if n := len(req.GetDomain()); n == 0 || n > schema.MaxServiceLen {
		return fmt.Errorf("the domain has %d bytes: want 1 to %d", n, schema.MaxServiceLen)
	}
	if n := len(req.GetDescriptors()); n == 0 || n > maxDescriptors {
		return fmt.Errorf("%d descriptors: want 1 to %d", n, maxDescriptors)
	}
	for i, d := range req.GetDescriptors() {
		if n := len(d.GetEntries()); n > maxEntries {
			return fmt.Errorf("descriptors[%d]: %d entries: the most is %d", i, n, maxEntries)
		}
	}
	return nil
}
