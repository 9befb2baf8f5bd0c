// Package grlgrpc enforces global rate limits in grpc-go servers and clients.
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
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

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
	// default is rpc-caller.
	CallerHeader string
	// CallerFromCertificate names the caller by the client certificate that the
	// TLS handshake verified, and never by metadata: its SPIFFE ID, else its first
	// DNS name, else its common name. Without one the caller is unknown.
	CallerFromCertificate bool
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
		Naming:      httprpc.Naming{CallerHeader: cfg.CallerHeader},
		PassKeyFile: cfg.PassKeyFile,
	}, cfg.CallerFromCertificate)
	if err != nil {
		return nil, nil, fmt.Errorf("grlgrpc: %w", err)
	}
	s := &server{cfg, p}
	return s.unary, s.stream, nil
}

type server struct {
	cfg   ServerConfig
	point *point.Point
}

func (s *server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	ctx, err := s.admit(ctx, info.FullMethod, request)
	if err != nil {
		return nil, err
	}
	return next(ctx, request)
}

func (s *server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	ctx, err := s.admit(stream.Context(), info.FullMethod, nil)
	if err != nil {
		return err
	}
	return next(service, admittedStream{stream, ctx})
}

// admit returns the context to serve a call under, or its refusal.
func (s *server) admit(ctx context.Context, method string, request any) (context.Context, error) {
	call := describe(s.point, s.caller(ctx), method)
	if s.cfg.Cost != nil {
		call.Cost = s.cfg.Cost(ctx, method, request)
	}
	shown, hasPass := incoming(ctx, pass.Header)
	ctx, d := s.point.Receive(ctx, call, shown)
	if !d.Allowed {
		trailers, err := refusal(d.Rule)
		_ = grpc.SetTrailer(ctx, trailers) // fails only if the call has ended
		return nil, err
	}
	if hasPass {
		md, _ := metadata.FromIncomingContext(ctx)
		md.Delete(pass.Header)
		ctx = metadata.NewIncomingContext(ctx, md)
	}
	return ctx, nil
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
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

func incoming(ctx context.Context, key string) (first string, ok bool) {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0], true
	}
	return "", false
}

// describe gives a call as a proxy between its two ends sees it.
func describe(p *point.Point, caller, method string) point.Request {
	return point.Request{Caller: caller, Procedure: p.Procedure(nil, method), Method: http.MethodPost, Target: method}
}

func refusal(rule string) (metadata.MD, error) {
	facts, trailers := http.Header{}, metadata.MD{}
	message := httprpc.Refusal(facts, rule, true)
	for key, values := range facts {
		trailers.Set(key, values...)
	}
	return trailers, status.Error(codes.ResourceExhausted, message)
}
