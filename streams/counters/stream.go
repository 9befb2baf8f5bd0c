package counters

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
)

const (
	identityKey = "grl.identity"
	// A counter outlives its window by this much, which covers Skew and the clocks
	// of other controllers.
	margin = 5 * time.Second
	// In a stream with a size, each counter is given this many bytes: over twice what
	// it takes, since other controllers add keys between two looks at the stream.
	counterBytes = 512
)

// A Stream holds the counters of windows up to some length.
type Stream struct {
	// Name is its name in JetStream.
	Name    string
	window  schema.Window
	longest time.Duration
	prefix  string
	js      jetstream.JetStream
	cfg     Config

	making singleflight.Group
	made   atomic.Pointer[made] // nil until it is known to exist
	keys   atomic.Int64
	// trimmed has, for each length of window, the start of the one before which none is left.
	trimmed map[schema.Window]time.Time
}

type made struct {
	jetstream.Stream
	identity string
	maxKeys  int64
}

func newStreams(js jetstream.JetStream, cfg Config) (streams []*Stream) {
	const day = 24 * time.Hour
	cfg.Replicas, cfg.MaxKeys = max(cfg.Replicas, 1), cmp.Or(cfg.MaxKeys, DefaultMaxKeys)
	add := func(unit string, window schema.Window, longest time.Duration) {
		streams = append(streams, &Stream{
			Name: "GRL_QUOTA_" + strings.ToUpper(unit), prefix: "grl.counters." + unit + ".",
			window: window, longest: longest, js: js, cfg: cfg, trimmed: map[schema.Window]time.Time{},
		})
	}
	add("second", schema.Second, time.Second)
	add("minute", schema.Minute, time.Minute)
	add("hour", schema.Hour, time.Hour)
	add("day", schema.Day, day)
	add("week", schema.Week, 7*day)
	add("month", schema.Month, 31*day)
	add("year", schema.Year, 366*day)
	return streams
}

// Identity returns a name that lasts as long as the stream's contents do, or "" if
// the stream has not been needed or cannot be reached.
func (s *Stream) Identity() string {
	if m := s.made.Load(); m != nil {
		return m.identity
	}
	return ""
}

// Keys returns about how many counters the stream holds, and how many it may.
func (s *Stream) Keys() (held, most int64) {
	if m := s.made.Load(); m != nil {
		return s.keys.Load(), m.maxKeys
	}
	return s.keys.Load(), s.cfg.MaxKeys
}

// admit keeps the bound. A stream of counters can only discard its oldest, which
// would give a live key a fresh quota, so it must never reach a bound of its own.
func (s *Stream) admit(ctx context.Context, subject string) error {
	if s.made.Load() == nil {
		if _, err := s.provision(ctx); err != nil {
			return err
		}
	}
	if held, most := s.Keys(); held < most {
		return nil
	}
	_, err := s.made.Load().GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return ErrFull
	}
	return err
}

// provision leaves a stream that exists as it is, so an operator's settings hold.
func (s *Stream) provision(ctx context.Context) (jetstream.StreamState, error) {
	if !s.js.Conn().IsConnected() {
		return jetstream.StreamState{}, errors.New("not connected to NATS")
	}
	state, err, _ := s.making.Do("", func() (any, error) {
		stream, err := s.js.Stream(ctx, s.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			cfg := s.config()
			stream, err = bus.CreateUnsized(ctx, s.js, cfg, cfg)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = s.js.Stream(ctx, s.Name) // another controller was first
		}
		if err != nil {
			return jetstream.StreamState{}, fmt.Errorf("stream %s: %w", s.Name, err)
		}
		if larger, due := bus.Enlarged(stream.CachedInfo().Config, int64(stream.CachedInfo().State.Msgs)*counterBytes); due {
			// With no room to grow, the stream takes no new keys, which is reported.
			if grown, err := s.js.UpdateStream(ctx, larger); err == nil {
				stream = grown
			}
		}
		info, maxKeys := stream.CachedInfo(), s.cfg.MaxKeys
		if info.Config.MaxBytes > 0 {
			maxKeys = min(maxKeys, info.Config.MaxBytes/counterBytes)
		}
		s.keys.Store(int64(info.State.Msgs))
		s.made.Store(&made{stream, cmp.Or(info.Config.Metadata[identityKey], fmt.Sprint(info.Created.UnixNano())), maxKeys})
		return info.State, nil
	})
	return state.(jetstream.StreamState), err
}

func (s *Stream) config() jetstream.StreamConfig {
	cfg := jetstream.StreamConfig{
		Name: s.Name, Description: "What GRL's quotas have used.", Subjects: []string{s.prefix + ">"},
		AllowMsgCounter: true, MaxMsgsPerSubject: 1, MaxAge: s.longest + margin, Replicas: s.cfg.Replicas,
		Metadata: map[string]string{identityKey: rand.Text()[:16]},
	}
	if cfg.Replicas == 1 {
		// The server syncs each write for the rules' sake, which no request should wait for.
		cfg.PersistMode = jetstream.AsyncPersistMode
	}
	return cfg
}
