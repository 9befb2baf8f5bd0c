package grlgrpc

import (
	"context"
	"fmt"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/enforcement/internal/point"
)

// ClientConfig describes ClientInterceptors. Service and Caller are required.
type ClientConfig struct {
	// Service is the name that rules know the server by.
	Service string
	// Caller is the name that they know this program by.
	Caller string
	// CallerHeader is the metadata key that carries Caller. The default is rpc-caller.
	CallerHeader string
	// Cost, if set, says how many requests a call counts as. Zero means 1. The
	// request is nil for a stream.
	Cost func(ctx context.Context, method string, request any) uint32
	// PassKeyFile holds the key with which to tell the server that a call has been
	// counted. Without it, a server that also enforces counts it again.
	PassKeyFile string
}

// ClientInterceptors returns the interceptors for a connection to one service.
// Install both. They fail a dropped call themselves, with the status that the
// server would have sent, and give its trailers to a grpc.Trailer option.
func ClientInterceptors(limiter *enforcement.Limiter, cfg ClientConfig) (grpc.UnaryClientInterceptor, grpc.StreamClientInterceptor, error) {
	p, err := point.NewClient(limiter, point.Config{
		Service:     cfg.Service,
		Naming:      httprpc.Naming{CallerHeader: cfg.CallerHeader},
		PassKeyFile: cfg.PassKeyFile,
	}, cfg.Caller)
	if err != nil {
		return nil, nil, fmt.Errorf("grlgrpc: %w", err)
	}
	c := &client{cfg, p}
	return c.unary, c.stream, nil
}

type client struct {
	cfg   ClientConfig
	point *point.Point
}

func (c *client) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
	answer, err := c.send(ctx, conn, method, request, options, func(ctx context.Context) error {
		return next(ctx, method, request, reply, conn, options...)
	})
	for _, option := range options {
		if wanted, ok := option.(grpc.HeaderCallOption); ok && answer.Allowed {
			*wanted.HeaderAddr = withBalance(*wanted.HeaderAddr, answer)
		}
	}
	return err
}

func (c *client) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	var stream grpc.ClientStream
	answer, err := c.send(ctx, conn, method, nil, options, func(ctx context.Context) (err error) {
		stream, err = next(ctx, desc, conn, method, options...)
		return err
	})
	if err == nil && answer.Quota.Rule != "" {
		stream = answeredStream{stream, answer}
	}
	return stream, err
}

// An answeredStream has a balance that the server may not know of.
type answeredStream struct {
	grpc.ClientStream
	answer enforcement.Answer
}

func (s answeredStream) Header() (metadata.MD, error) {
	md, err := s.ClientStream.Header()
	if md != nil { // nil tells that the stream ended without any
		md = withBalance(md, s.answer)
	}
	return md, err
}

// send returns the error of next or, without calling it, a refusal.
func (c *client) send(ctx context.Context, conn *grpc.ClientConn, method string, request any, options []grpc.CallOption, next func(context.Context) error) (_ enforcement.Answer, err error) {
	call := describe(c.point, c.cfg.Caller, method)
	if c.cfg.Cost != nil {
		call.Cost = c.cfg.Cost(ctx, method, request)
	}
	if needs := c.point.Needs(); needs != nil {
		md, _ := metadata.FromOutgoingContext(c.stamp(ctx, ""))
		call.Readings = c.point.Readings(needs, httprpc.Request{Method: call.Method, Host: path.Base(conn.CanonicalTarget()), Target: method, Header: headerOf(md)})
	}
	answer := c.point.Send(ctx, call, func(ctx context.Context, issued string) { err = next(c.stamp(ctx, issued)) })
	if answer.Allowed {
		return answer, err
	}
	trailers, err := refusal(answer)
	for _, option := range options {
		if wanted, ok := option.(grpc.TrailerCallOption); ok {
			*wanted.TrailerAddr = trailers
		}
	}
	return answer, err
}

// stamp replaces, not appends: a handler may be passing on the metadata it got.
func (c *client) stamp(ctx context.Context, issued string) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(c.point.CallerHeader(), c.cfg.Caller)
	md.Delete(pass.Header)
	if issued != "" {
		md.Set(pass.Header, issued)
	}
	return metadata.NewOutgoingContext(ctx, md)
}
