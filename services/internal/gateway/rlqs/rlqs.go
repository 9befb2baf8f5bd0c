// Package rlqs is Envoy's quota service (RLQS), with which Envoy decides by
// itself and makes no call for a request.
//
// Envoy reports what it allowed and denied, and those counts enter the loop like
// any client's. The protocol cannot carry a drop ratio, so each Envoy is granted
// its share: the rate that it was offered, times the part that is not dropped.
package rlqs

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	rlqspb "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

const (
	maxStreams     = 2048
	maxReportBytes = 1 << 20
	// Streams share maxBuckets equally, so that none can take another's room.
	maxBuckets       = 1 << 17
	maxStreamBuckets = 4096

	reviewEvery = 250 * time.Millisecond
	// Envoy reports even when it has no buckets, so a stream this quiet is dead.
	silentAfter = time.Minute
)

// A Limiter is the part of enforcement.Limiter that a Service needs.
type Limiter interface {
	DropRatio(enforcement.Request) float64
	Record(r enforcement.Request, allowed bool)
	descriptor.Rules
}

// A Service serves the streams of many Envoys. It needs Run.
type Service struct {
	limiter Limiter
	names   *descriptor.Mapper
	metrics *metrics
	clock   pace.Clock
	closing chan struct{}

	mu       sync.Mutex
	sessions map[*session]struct{}
}

// A session is a stream's table. It outlives the stream until its counts are out.
type session struct {
	mu    sync.Mutex
	table table
	ended bool
}

// New returns a Service that names buckets as names does descriptors.
func New(limiter Limiter, names *descriptor.Mapper, reg prometheus.Registerer) (*Service, error) {
	m, err := newMetrics(reg)
	return &Service{
		limiter: limiter, names: names, metrics: m, clock: pace.NewClock(),
		closing: make(chan struct{}), sessions: map[*session]struct{}{},
	}, err
}

// Run feeds the limiter until ctx ends. Then it ends the streams, and goes on
// for the few seconds that their last reports cover. That is also how long each
// Envoy takes to turn to another gateway, so the loop sees no gap.
func (s *Service) Run(ctx context.Context) {
	ticker := time.NewTicker(pace.Look)
	defer ticker.Stop()
	for ctx.Err() == nil {
		<-ticker.C
		s.feed()
	}
	close(s.closing)
	for deadline := s.now() + reportEvery + pace.Interval; s.feed() && s.now() < deadline; {
		<-ticker.C
	}
}

func (s *Service) now() time.Duration { return s.clock.Now().Mono }

// feed reports whether any session is left.
func (s *Service) feed() bool {
	s.mu.Lock()
	sessions := slices.Collect(maps.Keys(s.sessions))
	s.mu.Unlock()
	buckets := 0
	for _, sn := range sessions {
		sn.mu.Lock()
		done := !sn.table.feed(s.now()) && sn.ended
		buckets += len(sn.table.buckets)
		sn.mu.Unlock()
		if done {
			s.mu.Lock()
			delete(s.sessions, sn)
			s.mu.Unlock()
		}
	}
	s.metrics.buckets.Set(float64(buckets))
	return len(sessions) > 0
}

func (s *Service) open() (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= maxStreams {
		s.metrics.tooMany.Inc()
		return nil, status.Errorf(codes.ResourceExhausted, "this gateway already has %d quota streams", maxStreams)
	}
	sn := &session{table: table{
		limiter: s.limiter, names: s.names, opened: s.now(),
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), buckets: map[string]*bucket{},
	}}
	s.sessions[sn] = struct{}{}
	s.metrics.streams.Inc()
	return sn, nil
}

func (s *Service) end(sn *session) {
	sn.mu.Lock()
	defer sn.mu.Unlock()
	sn.ended = true
	s.metrics.streams.Dec()
}

func (s *Service) room() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(maxStreamBuckets, maxBuckets/len(s.sessions))
}

type stream = rlqspb.RateLimitQuotaService_StreamRateLimitQuotasServer

// StreamRateLimitQuotas serves one Envoy.
func (s *Service) StreamRateLimitQuotas(envoy stream) error {
	sn, err := s.open()
	if err != nil {
		return err
	}
	defer s.end(sn)
	messages, failed := receive(envoy)
	review, silence := time.NewTicker(reviewEvery), time.NewTimer(silentAfter)
	defer review.Stop()
	for reported := false; ; {
		var actions []*action
		select {
		case message := <-messages:
			reported = true
			silence.Reset(silentAfter)
			if actions, err = s.enter(sn, message); err != nil {
				return s.invalid(err.Error())
			}
		case <-review.C:
			actions = s.review(sn)
		case err := <-failed:
			switch {
			case status.Code(err) == codes.ResourceExhausted:
				s.metrics.tooLarge.Inc()
			case errors.Is(err, io.EOF) && reported:
				return nil
			case errors.Is(err, io.EOF):
				return s.invalid("the stream ended without a report")
			}
			return err
		case <-silence.C:
			return status.Errorf(codes.DeadlineExceeded, "no report for %v", silentAfter)
		case <-s.closing:
			return status.Error(codes.Unavailable, "the gateway is stopping")
		}
		if len(actions) > 0 {
			if err := envoy.Send(&rlqspb.RateLimitQuotaResponse{BucketAction: actions}); err != nil {
				return err
			}
		}
	}
}

func (s *Service) invalid(why string) error {
	s.metrics.invalid.Inc()
	return status.Error(codes.InvalidArgument, why)
}

// receive delivers messages undecoded, for parseReport, until the stream ends.
func receive(envoy stream) (<-chan []byte, <-chan error) {
	messages, failed := make(chan []byte), make(chan error, 1)
	go func() {
		for {
			var message emptypb.Empty
			if err := envoy.RecvMsg(&message); err != nil {
				failed <- err
				return
			}
			if n := len(message.ProtoReflect().GetUnknown()); n > maxReportBytes {
				failed <- status.Errorf(codes.ResourceExhausted, "a report of %d bytes: the most is %d", n, maxReportBytes)
				return
			}
			select {
			case messages <- message.ProtoReflect().GetUnknown():
			case <-envoy.Context().Done():
				failed <- envoy.Context().Err()
				return
			}
		}
	}()
	return messages, failed
}

func (s *Service) enter(sn *session, message []byte) ([]*action, error) {
	r, err := parseReport(message)
	if err != nil {
		return nil, err
	}
	room := s.room()
	sn.mu.Lock()
	defer sn.mu.Unlock()
	receipt, err := sn.table.enter(s.now(), r, room)
	s.metrics.turnedAway.Add(float64(len(receipt.turnedAway)))
	s.metrics.uncounted.Add(float64(receipt.uncounted))
	return receipt.turnedAway, err
}

func (s *Service) review(sn *session) []*action {
	room := s.room()
	sn.mu.Lock()
	defer sn.mu.Unlock()
	return sn.table.review(s.now(), room)
}
