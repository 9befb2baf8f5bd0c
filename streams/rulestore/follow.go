package rulestore

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/retry"
)

const (
	retryEvery = 100 * time.Millisecond
	// pollEvery paces the backstop: a watch can fall silent without an error.
	pollEvery = 500 * time.Millisecond
	// raiseEvery paces attempts to add copies, which fail while a server is away.
	raiseEvery = 10 * time.Second
)

// errReload ends a session whose watch can no longer be trusted.
var errReload = errors.New("the rule store must be read again")

// Follow calls onChange with the rules of every service that has any, sorted by
// service: once they are loaded, even if there are none, and after each change.
// The callee may keep the sets and must not modify them.
//
// It blocks until ctx ends, then returns nil. While NATS is down the last rules
// stand. If the store comes back empty, they still do, and Follow writes them back.
func (s *Store) Follow(ctx context.Context, onChange func([]schema.RuleSet)) error {
	f := follower{Store: s, onChange: onChange, docs: documents{}, raising: rate.Sometimes{Interval: raiseEvery}}
	f.outage = &retry.Outage{Log: s.log, Began: "cannot read the rule store; the last rules stay in force", Ended: "reading the rule store again"}
	for {
		err := f.session(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, errReload) {
			f.outage.Note(err)
		}
		retry.Pause(ctx, retryEvery)
	}
}

type follower struct {
	*Store
	onChange func([]schema.RuleSet)

	identity string // of the store that docs came from
	docs     documents
	told     []schema.RuleSet // nil until the first call of onChange
	outage   *retry.Outage
	raising  rate.Sometimes
}

// session loads the store and follows it, until the connection or the store is
// no longer the one that it began with.
func (f *follower) session(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A watch takes up to 20 s to resume by itself, and a request that was in
	// flight would wait out its timeout.
	reconnects := f.nc.Stats().Reconnects
	go func() {
		for retry.Pause(ctx, retryEvery) {
			if f.nc.Stats().Reconnects != reconnects {
				cancel(errReload)
			}
		}
	}()

	kv, identity, err := f.identify(ctx)
	if err != nil {
		return err
	}
	if identity != f.identity {
		if err := f.restore(ctx); err != nil {
			return err
		}
		f.identity = identity
	}
	seen, err := f.lastRevision(ctx)
	if err != nil {
		return err
	}
	w, entries, err := startWatch(ctx, kv)
	if err != nil {
		return err
	}
	defer w.stop()
	if err := f.apply(ctx, kv, entries, true); err != nil {
		return err
	}
	f.outage.Note(nil)
	return f.follow(ctx, kv, w, latest(seen, entries))
}

func (f *follower) follow(ctx context.Context, kv jetstream.KeyValue, w watch, seen uint64) error {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	due := seen // the revision that the watch has had a whole poll to deliver
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case entry, open := <-w.updates:
			if !open {
				return errReload
			}
			entries := []jetstream.KeyValueEntry{entry}
			for len(w.updates) > 0 {
				entries = append(entries, <-w.updates)
			}
			if err := f.apply(ctx, kv, entries, false); err != nil {
				return err
			}
			seen = latest(seen, entries)
		case <-poll.C:
			stored, err := f.lastRevision(ctx)
			if err != nil {
				return err
			}
			if stored < seen || seen < due && len(w.updates) == 0 {
				return errReload
			}
			if err := f.sameStore(ctx, kv); err != nil {
				return err
			}
			due = stored
		}
	}
}

func latest(revision uint64, entries []jetstream.KeyValueEntry) uint64 {
	for _, entry := range entries {
		revision = max(revision, entry.Revision())
	}
	return revision
}

// apply takes in entries, which are the whole store or changes to it.
func (f *follower) apply(ctx context.Context, kv jetstream.KeyValue, entries []jetstream.KeyValueEntry, whole bool) error {
	// A watch carries on into a recreated store without a word. Asking after the
	// entries have arrived shows that they came from the store that we know.
	if err := f.sameStore(ctx, kv); err != nil {
		return err
	}
	present := map[string]bool{}
	for _, entry := range entries {
		present[entry.Key()] = true
		if err := f.docs.take(ctx, kv, entry); errors.Is(err, ErrUnreadable) {
			f.unreadable.Inc()
			f.log.Error("skipped a stored rule document; the last good rules stay in force", "error", err)
		} else if err != nil {
			return err
		}
	}
	sets := []schema.RuleSet{}
	for _, doc := range f.docs.sorted() {
		if whole && !present[keyOf(doc.Service)] {
			delete(f.docs, doc.Service)
		} else if len(doc.Rules) > 0 {
			sets = append(sets, doc.RuleSet())
		}
	}
	if !reflect.DeepEqual(sets, f.told) {
		f.told = sets
		f.onChange(sets)
	}
	return nil
}

// restore writes what the follower remembers into a store that is new to it.
func (f *follower) restore(ctx context.Context) error {
	if len(f.docs) == 0 {
		return nil
	}
	for _, lost := range f.docs.sorted() {
		err := f.modify(ctx, lost.Service, false, func(doc Document) (Document, error) { return doc.restoring(lost), nil })
		if errors.Is(err, ErrRefused) {
			f.log.Error("cannot write a service's rules back to the recreated store", "service", lost.Service, "error", err)
		} else if err != nil {
			return err
		}
	}
	f.restores.Inc()
	f.log.Warn("the rule store was recreated; wrote the last rules back", "services", len(f.docs))
	return nil
}

func (f *follower) sameStore(ctx context.Context, kv jetstream.KeyValue) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	entry, err := kv.Get(ctx, identityKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) || err == nil && string(entry.Value()) != f.identity {
		return errReload
	}
	return err
}

func (f *follower) lastRevision(ctx context.Context) (uint64, error) {
	if !f.nc.IsConnected() {
		return 0, errNotConnected
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := f.js.Stream(ctx, streamName)
	if err != nil {
		return 0, err
	}
	info := stream.CachedInfo()
	if info.Config.Replicas < f.replicas {
		f.raising.Do(func() { f.raise(ctx, info.Config) })
	}
	return info.State.LastSeq, nil
}

// raise adds copies to a store that someone else made, as grl rules apply does
// when it is the first to find that the store was lost.
func (f *follower) raise(ctx context.Context, cfg jetstream.StreamConfig) {
	log := f.log.With("from", cfg.Replicas, "to", f.replicas)
	cfg.Replicas = f.replicas
	if _, err := f.js.UpdateStream(ctx, cfg); err != nil {
		log.Warn("cannot add copies to the rule store; retrying", "error", err)
	} else {
		log.Info("added copies to the rule store")
	}
}
