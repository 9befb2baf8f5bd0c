package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// MinStreamBytes holds two of the largest messages.
const MinStreamBytes = 2 << 20

// JetStream's codes for refusing the size of a stream.
const (
	codeNoPeers      jetstream.ErrorCode = 10005
	codeNoResources  jetstream.ErrorCode = 10023
	codeNoStorage    jetstream.ErrorCode = 10047
	codeSizeRequired jetstream.ErrorCode = 10113
	codeSizeTooLarge jetstream.ErrorCode = 10122
)

// NoRoom reports whether a stream was refused for being larger than the volume
// or the account allows.
func NoRoom(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return false
	}
	switch refusal.ErrorCode {
	case codeNoResources, codeNoStorage, codeSizeTooLarge:
		return true
	default:
		return refusal.ErrorCode == codeNoPeers && strings.Contains(refusal.Description, "insufficient storage")
	}
}

// sizeRequired reports whether a stream was refused for having no size, as it is
// in an account with max_bytes_required.
func sizeRequired(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == codeSizeRequired
}

// CreateFitting creates the stream that sized describes, with the given size or,
// where there is no room for that, a smaller one. It finds the room by asking,
// since a client is not told a server's.
func CreateFitting(ctx context.Context, js jetstream.JetStream, size int64, sized func(int64) jetstream.StreamConfig) (jetstream.Stream, error) {
	for {
		stream, err := js.CreateStream(ctx, sized(size))
		if !NoRoom(err) {
			return stream, err
		}
		if size <= MinStreamBytes {
			return nil, fmt.Errorf("the NATS server's disk, or the account, has no room for a stream of %d MiB: %w", size>>20, err)
		}
		// Accounts come in round sizes, and halves would fill one to the last byte.
		size = max(size/3, MinStreamBytes)
	}
}

const growsKey = "grl.grows"

// CreateUnsized creates a stream that should have no size. Where the account
// requires one, it creates sized instead, with a size that Enlarged may raise.
func CreateUnsized(ctx context.Context, js jetstream.JetStream, cfg, sized jetstream.StreamConfig) (jetstream.Stream, error) {
	const firstSize = 32 << 20
	stream, err := js.CreateStream(ctx, cfg)
	if !sizeRequired(err) {
		return stream, err
	}
	sized.Metadata = map[string]string{growsKey: "true"}
	maps.Copy(sized.Metadata, cfg.Metadata)
	return CreateFitting(ctx, js, firstSize, func(size int64) jetstream.StreamConfig {
		sized.MaxBytes = size
		return sized
	})
}

// Enlarged returns the next size of a stream to which CreateUnsized gave one, if
// it needs more than half of that. A size that an operator gave is left alone.
func Enlarged(cfg jetstream.StreamConfig, needs int64) (_ jetstream.StreamConfig, due bool) {
	due = cfg.Metadata[growsKey] != "" && cfg.MaxBytes > 0 && needs > cfg.MaxBytes/2
	cfg.MaxBytes += cfg.MaxBytes / 2
	return cfg, due
}
