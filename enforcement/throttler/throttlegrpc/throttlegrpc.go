// Package throttlegrpc puts a local throttler in front of a gRPC server's
// handlers. A refused call ends with UNAVAILABLE and a grl-throttled trailer.
package throttlegrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement/httprpc/respond"
	"github.com/grl/grl/enforcement/throttler"
)

// UnaryServerInterceptor guards unary calls.
func UnaryServerInterceptor(t *throttler.Throttler) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		done, ok := t.Admit(ctx, info.FullMethod)
		if !ok {
			return nil, refuse(ctx)
		}
		defer done()
		return handler(ctx, request)
	}
}

// StreamServerInterceptor guards the start of streams. A stream gives up its
// slot when it first sends, and is never cut.
func StreamServerInterceptor(t *throttler.Throttler) grpc.StreamServerInterceptor {
	return func(server any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		done, ok := t.Admit(ss.Context(), info.FullMethod)
		if !ok {
			return refuse(ss.Context())
		}
		defer done()
		return handler(server, &stream{ServerStream: ss, done: done})
	}
}

func refuse(ctx context.Context) error {
	// This fails only if the call has ended.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(respond.ThrottledHeader, respond.ThrottledValue))
	return status.Error(codes.Unavailable, respond.ThrottledText)
}

type stream struct {
	grpc.ServerStream
	done func()
}

func (s *stream) SendHeader(md metadata.MD) error {
	s.done()
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.done()
	return s.ServerStream.SendMsg(m)
}
