package rulestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/bus"
)

const (
	bucket        = "grl-rules"
	streamName    = "KV_" + bucket
	subjectPrefix = "$KV." + bucket + "."
	identityKey   = "identity"
	servicePrefix = "service."
	history       = 64
	// Where an account requires a size, the store keeps fewer old revisions.
	sizedHistory = 4
)

var errNotConnected = errors.New("not connected to NATS")

func keyOf(service string) string { return servicePrefix + bus.Token(service) }

// Identity returns a name that lasts as long as the store's contents do. A new
// one means that the store was lost and made again.
func (s *Store) Identity(ctx context.Context) (string, error) {
	_, identity, err := s.identify(ctx, "")
	return identity, err
}

// identify gives a store whose identity is damaged the one that it is known by, if any.
func (s *Store) identify(ctx context.Context, known string) (jetstream.KeyValue, string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	kv, err := s.provision(ctx)
	if err != nil {
		return nil, "", err
	}
	for {
		entry, err := s.get(ctx, kv, identityKey)
		switch {
		case err == nil:
			return kv, string(entry.Value()), nil
		case errors.Is(err, errDamaged):
			s.log.Warn("the rule store's identity is damaged; writing it again")
			_, err = kv.PutString(ctx, identityKey, cmp.Or(known, rand.Text()))
		case errors.Is(err, jetstream.ErrKeyNotFound):
			_, err = kv.Create(ctx, identityKey, []byte(rand.Text()))
		}
		if err != nil && !lostRace(err) {
			return nil, "", err
		}
	}
}

// Info describes the stream that holds the store.
func (s *Store) Info(ctx context.Context) (*jetstream.StreamInfo, error) { return s.info(ctx) }

func (s *Store) info(ctx context.Context, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	if !s.nc.IsConnected() {
		return nil, errNotConnected
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, streamName)
	if err != nil {
		return nil, err
	}
	if len(options) == 0 {
		return stream.CachedInfo(), nil
	}
	return stream.Info(ctx, options...)
}

func (s *Store) open(ctx context.Context) (jetstream.KeyValue, error) {
	if !s.nc.IsConnected() {
		return nil, errNotConnected
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	kv, err := s.js.KeyValue(ctx, bucket)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("the NATS server does not offer JetStream, which holds the rules: %w", err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// A forbidden request gets no answer, and its refusal goes to the connection.
		if refused := s.nc.LastError(); errors.Is(refused, nats.ErrPermissionViolation) {
			return nil, fmt.Errorf("this NATS user may not reach the rules (%w): %w", refused, err)
		}
		return nil, fmt.Errorf("JetStream, which holds the rules, does not answer: %w", err)
	}
	return kv, err
}

// provision leaves a bucket that exists as it is, so an operator's settings hold.
func (s *Store) provision(ctx context.Context) (jetstream.KeyValue, error) {
	kv, err := s.open(ctx)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return kv, err
	}
	// This is CreateKeyValue's stream without AllowDirect, which lets any copy
	// answer a read. One that lagged could make a change look as if it were made
	// already, and it would be acknowledged unwritten.
	cfg := jetstream.StreamConfig{
		Name: streamName, Subjects: []string{subjectPrefix + ">"},
		Description:       "GRL's rules, one document for each service",
		MaxMsgsPerSubject: history, Replicas: s.replicas,
		AllowRollup: true, DenyDelete: true, Discard: jetstream.DiscardNew,
	}
	sized := cfg
	sized.MaxMsgsPerSubject = sizedHistory
	_, err = bus.CreateUnsized(ctx, s.js, cfg, sized)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil, err
	}
	return s.open(ctx)
}
