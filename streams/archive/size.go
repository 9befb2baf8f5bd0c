package archive

import (
	"context"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/bus"
)

const (
	// fittedKey holds the size that GRL gave the stream, while that depends on the
	// room. A stream with any other size has been given it by an operator.
	fittedKey = "grl.fitted"
	// The stream takes at most one part in this many of the room that it finds. The
	// rules, the quotas' counters and perhaps history need the rest.
	roomParts = 4
)

func fitted(cfg jetstream.StreamConfig, size int64) jetstream.StreamConfig {
	cfg.MaxBytes, cfg.Metadata = size, maps.Clone(cfg.Metadata)
	if cfg.Metadata == nil {
		cfg.Metadata = map[string]string{}
	}
	cfg.Metadata[fittedKey] = strconv.FormatInt(size, 10)
	return cfg
}

// fit sizes the stream to its volume or account, unless an operator has sized it.
// It finds the room by enlarging the stream, and never discards a record.
func fit(ctx context.Context, js jetstream.JetStream) error {
	stream, err := js.Stream(ctx, Stream)
	if err != nil {
		return err
	}
	cfg, held := stream.CachedInfo().Config, int64(stream.CachedInfo().State.Bytes)
	if cfg.Metadata[fittedKey] != strconv.FormatInt(cfg.MaxBytes, 10) {
		return nil
	}
	room := int64(roomParts * defaultMaxBytes)
	for ; room > cfg.MaxBytes; room /= 2 {
		if _, err := js.UpdateStream(ctx, fitted(cfg, room)); err == nil {
			break
		} else if !bus.NoRoom(err) {
			return err
		}
	}
	room = max(room, cfg.MaxBytes)
	cfg = fitted(cfg, min(room, max(room/roomParts, held+bus.MinStreamBytes)))
	if room == roomParts*defaultMaxBytes {
		cfg.MaxBytes = max(defaultMaxBytes, held)
		delete(cfg.Metadata, fittedKey) // It has all that it wants.
	}
	_, err = js.UpdateStream(ctx, cfg)
	return err
}
