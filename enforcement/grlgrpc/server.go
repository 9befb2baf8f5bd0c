// Package grlgrpc enforces global rate limits and quotas in grpc-go servers and clients.
//
// The procedure is the full method, /package.Service/Method, and a stream counts
// once, when it opens. A dropped call gets RESOURCE_EXHAUSTED with the trailers
// retry-after, grl-rule and grpc-retry-pushback-ms, as from grl proxy.
//
// A call that meets this package twice in a process is counted once. So is one
// that meets it in two processes, if both have the same PassKeyFile.
package grlgrpc

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/internal/point"
)

// ServerConfig describes ServerInterceptors. Only Service is required.
type ServerConfig struct {
	// Service is the name that rules know this server by.
	Service string
	// CallerHeader is the metadata key that names the caller, and is believed. The
	// default is rpc-caller. One that holds a credential names it by a digest.
	CallerHeader string
	// CallerFromCertificate names the caller by the client certificate that the
	// TLS handshake verified, and never by metadata: its SPIFFE ID, else its first
	// DNS name, else its common name. Without one the caller is unknown.
	CallerFromCertificate bool
	// TrustedProxies are the addresses and ranges, such as 10.0.0.0/8, whose
	// x-forwarded-for gives a call's address. Otherwise that is the peer's.
	TrustedProxies []string
	// Cost, if set, says how many requests a call counts as. Zero means 1. The
	// request is nil for a stream.
	Cost func(ctx context.Context, method string, request any) uint32
	// PassKeyFile holds the key that earlier points of enforcement share. A call
	// that one of them admitted is not counted again, so whoever has the key can
	// exempt any call from every limit.
	PassKeyFile string
}

// ServerInterceptors returns the interceptors that put limiter in front of a
// server's methods. Install both.
func ServerInterceptors(limiter *enforcement.Limiter, cfg ServerConfig) (grpc.UnaryServerInterceptor, grpc.StreamServerInterceptor, error) {
	p, err := point.NewServer(limiter, point.Config{
		Service:     cfg.Service,
		Naming:      httprpc.Naming{CallerHeader: cfg.CallerHeader, TrustedProxies: cfg.TrustedProxies},
		PassKeyFile: cfg.PassKeyFile,
	}, cfg.CallerFromCertificate)
	if err != nil {
		return nil, nil, fmt.Errorf("grlgrpc: %w", err)
	}
	s := &server{cfg, p}
	return s.unary, s.stream, nil
}

// Charge adds n to what the call that is being served under ctx has cost its
// quotas, for a cost that only the handler knows. It never waits, and may take a
// key past its quota, so that the next call is refused. Limits are not charged.
// Outside ServerInterceptors it does nothing.
func Charge(ctx context.Context, n uint32) { point.Charge(ctx, n) }

type server struct {
	cfg   ServerConfig
	point *point.Point
}

func (s *server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	ctx, balance, err := s.admit(ctx, info.FullMethod, request)
	if err != nil {
		return nil, err
	}
	reply, err := next(ctx, request)
	tell(ctx, balance, err)
	return reply, err
}

func (s *server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	ctx, balance, err := s.admit(stream.Context(), info.FullMethod, nil)
	if err != nil {
		return err
	}
	admitted := &admittedStream{ServerStream: stream, ctx: ctx, balance: balance}
	err = next(service, admitted)
	admitted.told.Do(func() { tell(ctx, balance, err) })
	return err
}

// tell puts a balance in a call's headers, unless they have gone or the call has
// failed: gRPC retries no call that has had headers, so it then goes in the trailers.
func tell(ctx context.Context, balance metadata.MD, failure error) {
	if balance != nil && (failure != nil || grpc.SetHeader(ctx, balance) != nil) {
		_ = grpc.SetTrailer(ctx, balance) // fails only if the call has ended
	}
}

// admit returns the context to serve a call under and the balance of any quota
// that it met, or its refusal.
func (s *server) admit(ctx context.Context, method string, request any) (context.Context, metadata.MD, error) {
	call := describe(s.point, s.caller(ctx), method)
	if s.cfg.Cost != nil {
		call.Cost = s.cfg.Cost(ctx, method, request)
	}
	if needs := s.point.Needs(); needs != nil {
		md, _ := metadata.FromIncomingContext(ctx)
		r := httprpc.Request{Method: call.Method, Target: method, Header: headerOf(md)}
		r.Host, _ = incoming(ctx, ":authority")
		if client, ok := peer.FromContext(ctx); ok && client.Addr != nil {
			r.Peer = client.Addr.String()
		}
		call.Readings = s.point.Readings(needs, r)
	}
	shown, hasPass := incoming(ctx, pass.Header)
	ctx, answer := s.point.Receive(ctx, call, shown)
	if !answer.Allowed {
		trailers, err := refusal(answer)
		_ = grpc.SetTrailer(ctx, trailers) // fails only if the call has ended
		return nil, nil, err
	}
	if hasPass {
		md, _ := metadata.FromIncomingContext(ctx)
		md.Delete(pass.Header)
		ctx = metadata.NewIncomingContext(ctx, md)
	}
	return ctx, withBalance(nil, answer), nil
}

func (s *server) caller(ctx context.Context) string {
	if !s.cfg.CallerFromCertificate {
		caller, _ := incoming(ctx, s.point.CallerHeader())
		return caller
	}
	if client, ok := peer.FromContext(ctx); ok {
		if info, ok := client.AuthInfo.(credentials.TLSInfo); ok {
			return httprpc.CertificateCaller(&info.State)
		}
	}
	return ""
}

type admittedStream struct {
	grpc.ServerStream
	ctx     context.Context
	balance metadata.MD
	told    sync.Once
}

func (s *admittedStream) Context() context.Context { return s.ctx }

func (s *admittedStream) SendHeader(md metadata.MD) error {
	s.told.Do(s.tell)
	return s.ServerStream.SendHeader(md)
}

func (s *admittedStream) SendMsg(m any) error {
	s.told.Do(s.tell)
	return s.ServerStream.SendMsg(m)
}

func (s *admittedStream) tell() { tell(s.ctx, s.balance, nil) }

func incoming(ctx context.Context, key string) (first string, ok bool) {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0], true
	}
	return "", false
}
