package gateway

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"time"

	envoycore "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

const (
	maxDescriptors = 64
	maxEntries     = 64
	// maxEntryBytes is above the 60 KiB of headers that Envoy takes by default. It
	// admits a request that gets an error, so a long path must not cause one.
	maxEntryBytes = 64 << 10
)

// Responses share these, and nothing writes to them.
var (
	statusOK   = &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
	statusOver = &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OVER_LIMIT, DurationUntilReset: durationpb.New(time.Second)}
	retryAfter = &envoycore.HeaderValue{Key: "Retry-After", Value: httprpc.RetryAfter}
)

// rateLimitService is Envoy's rate limit service, version 3.
type rateLimitService struct {
	limiter *enforcement.Limiter
	mapper  *descriptor.Mapper
	metrics *metrics
}

// A question is one descriptor in GRL's words.
type question struct {
	enforcement.Part
	service string
	index   int // in the request
}

func (s *rateLimitService) ShouldRateLimit(ctx context.Context, req *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if err := validate(req); err != nil {
		s.metrics.rls.invalid.Inc()
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	res := &rls.RateLimitResponse{
		OverallCode: rls.RateLimitResponse_OK,
		Statuses:    slices.Repeat([]*rls.RateLimitResponse_DescriptorStatus{statusOK}, len(req.GetDescriptors())),
	}
	for questions := s.appendQuestions(make([]question, 0, 4), req); len(questions) > 0; {
		service := questions[0].service
		s.limiter.Follow(service, waitWithin(ctx))
		s.decide(service, questions, res)
		questions = slices.DeleteFunc(questions, func(q question) bool { return q.service == service })
	}
	if res.GetOverallCode() == rls.RateLimitResponse_OK {
		s.metrics.rls.ok.Inc()
	} else {
		s.metrics.rls.overLimit.Inc()
	}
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

// appendQuestions puts first the descriptors that have a procedure entry, so that
// a request is known by its path and not by, say, its address.
func (s *rateLimitService) appendQuestions(questions []question, req *rls.RateLimitRequest) []question {
	entries, leading := make([]descriptor.Entry, 0, 8), 0
	for i, d := range req.GetDescriptors() {
		if d.GetLimit() != nil {
			s.metrics.overrides.Inc() // limits come from rules alone
		}
		if d.GetIsNegativeHits() {
			s.metrics.negativeHits.Inc() // a ratio has no balance to refund
			continue
		}
		entries = entries[:0]
		for _, e := range d.GetEntries() {
			entries = append(entries, descriptor.Entry{Key: e.GetKey(), Value: e.GetValue()})
		}
		at := len(questions)
		if s.mapper.NamesProcedure(entries) {
			at, leading = leading, leading+1
		}
		b := s.mapper.Bucket(req.GetDomain(), entries)
		cost := hits(req, d)
		part := enforcement.Part{Caller: b.Caller, Procedure: b.Procedure, Cost: cost, Peek: cost == 0}
		questions = slices.Insert(questions, at, question{part, b.Service, i})
	}
	return questions
}

// hits reads 0 as 1 in a request, where it means unset, and as 0 in a descriptor.
func hits(req *rls.RateLimitRequest, d *common.RateLimitDescriptor) uint32 {
	if own := d.GetHitsAddend(); own != nil {
		return uint32(min(own.GetValue(), math.MaxUint32))
	}
	return max(req.GetHitsAddend(), 1)
}

// decide takes the questions about one service as one request, and marks in res
// those that are over a limit.
func (s *rateLimitService) decide(service string, questions []question, res *rls.RateLimitResponse) {
	parts, indexes := make([]enforcement.Part, 0, 4), make([]int, 0, 4)
	for _, q := range questions {
		if q.service == service {
			parts, indexes = append(parts, q.Part), append(indexes, q.index)
		}
	}
	for i, d := range s.limiter.DecideParts(service, parts) {
		if d.Allowed {
			continue
		}
		res.Statuses[indexes[i]] = statusOver
		if res.GetOverallCode() == rls.RateLimitResponse_OK {
			res.OverallCode = rls.RateLimitResponse_OVER_LIMIT
			res.ResponseHeadersToAdd = []*envoycore.HeaderValue{retryAfter, {Key: httprpc.RuleHeader, Value: url.PathEscape(d.Rule)}}
		}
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
		if err := validateEntries(d.GetEntries()); err != nil {
			return fmt.Errorf("descriptors[%d]: %w", i, err)
		}
	}
	return nil
}

func validateEntries(entries []*common.RateLimitDescriptor_Entry) error {
	if n := len(entries); n == 0 || n > maxEntries {
		return fmt.Errorf("%d entries: want 1 to %d", n, maxEntries)
	}
	for _, e := range entries {
		if e.GetKey() == "" {
			return errors.New("an entry has no key")
		}
		if n := len(e.GetKey()) + len(e.GetValue()); n > maxEntryBytes {
			return fmt.Errorf("an entry has %d bytes: the most is %d", n, maxEntryBytes)
		}
	}
	return nil
}
