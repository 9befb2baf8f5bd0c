// Package archive is the bounded JetStream stream in which closed seconds wait
// for Kafka, or for history. It is not offered to other programs.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/bus"
)

// Stream is the name of the stream.
const Stream = "GRL_ARCHIVE"

const (
	defaultMaxBytes = 1 << 30
	defaultMaxAge   = 24 * time.Hour
	requestTimeout  = 2 * time.Second
	// How long a Publisher or a Reader goes on after it is told to stop.
	drainTime = 3 * time.Second
)

var errLimitsRefused = errors.New("the server refused the new limits")

// Limits bound the stream, which discards its oldest records to stay within
// them. Zero leaves a setting as it is; a new stream has a day, one replica, and
// 1 GiB or a quarter of the room that it finds.
type Limits struct {
	MaxBytes int64
	MaxAge   time.Duration
	Replicas int
}

func (l Limits) applyTo(cfg jetstream.StreamConfig) jetstream.StreamConfig {
	cfg.MaxBytes, cfg.MaxAge, cfg.Replicas = cmp.Or(l.MaxBytes, cfg.MaxBytes), cmp.Or(l.MaxAge, cfg.MaxAge), cmp.Or(l.Replicas, cfg.Replicas)
	cfg.Duplicates = 0 // the server picks a window that fits MaxAge
	return cfg
}

func newJetStream(nc *nats.Conn) (jetstream.JetStream, error) {
	return jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout))
}

// provision returns the stream, which it creates or changes if need be.
func provision(ctx context.Context, js jetstream.JetStream, limits Limits) (jetstream.Stream, error) {
	if !js.Conn().IsConnected() {
		return nil, errors.New("not connected to NATS")
	}
	stream, err := js.Stream(ctx, Stream)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		cfg := limits.applyTo(jetstream.StreamConfig{
			Name: Stream, Description: "Closed seconds of GRL's counts.",
			Subjects: []string{bus.ArchiveSubject("", bus.AllShards)},
			Storage:  jetstream.FileStorage, Discard: jetstream.DiscardOld,
			MaxAge: defaultMaxAge, Replicas: 1,
		})
		if cfg.MaxBytes != 0 {
			stream, err = js.CreateStream(ctx, cfg)
		} else {
			stream, err = bus.CreateFitting(ctx, js, defaultMaxBytes, func(size int64) jetstream.StreamConfig { return fitted(cfg, size) })
		}
	case err == nil && limits != Limits{}:
		cfg := limits.applyTo(stream.CachedInfo().Config)
		if limits.MaxBytes != 0 {
			delete(cfg.Metadata, fittedKey)
		}
		stream, err = js.UpdateStream(ctx, cfg)
		if _, refused := errors.AsType[*jetstream.APIError](err); refused {
			err = fmt.Errorf("%w: %w", errLimitsRefused, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", Stream, err)
	}
	return stream, nil
}
