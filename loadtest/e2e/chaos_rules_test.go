//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

const ledgerEvery = time.Second

// A ruleLedger keeps writing rules as grl rules apply does, and remembers those
// that were acknowledged. Each is for a new service, so no write hides a lost one.
type ruleLedger struct {
	nc    *nats.Conn
	store *rulestore.Store

	mu     sync.Mutex
	acked  map[string]time.Time
	latest time.Time
	gap    time.Duration // the longest between acknowledgements
	err    error
}

func startRuleLedger(t *testing.T, nc *nats.Conn) *ruleLedger {
	store, err := rulestore.New(nc, rulestore.Config{})
	must(t, err)
	l := &ruleLedger{nc: nc, store: store, acked: map[string]time.Time{}, latest: time.Now()}
	go func() {
		for i := 0; t.Context().Err() == nil; i++ {
			set := schema.RuleSet{Service: fmt.Sprint("ledger-", i), Rules: []schema.Rule{{Name: "entry", Limit: 1, Scope: schema.ScopeZonal}}}
			_, err := store.Replace(t.Context(), set, rulestore.Change{Source: rulestore.SourceFile})
			l.note(set.Service, err)
			time.Sleep(ledgerEvery)
		}
	}()
	return l
}

func (l *ruleLedger) note(service string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err = err; err == nil {
		l.gap, l.latest = max(l.gap, time.Since(l.latest)), time.Now()
		l.acked[service] = l.latest
	}
}

func (l *ruleLedger) writtenSince(at time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return fmt.Errorf("rules cannot be written: %w", l.err)
	}
	if l.latest.Before(at) {
		return fmt.Errorf("no rule has been written for %v", time.Since(l.latest))
	}
	return nil
}

// takeWait returns the longest that writes have been held up since the last call.
func (l *ruleLedger) takeWait() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := max(0, l.gap-ledgerEvery)
	l.gap = 0
	return wait
}

// forgive forgets the latest writes, which no controller may have heard of when
// their store was lost.
func (l *ruleLedger) forgive() {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.acked, func(_ string, at time.Time) bool { return time.Since(at) < time.Second })
}

// wantKept requires every acknowledged rule to be in a store of three copies,
// and each controller to have loaded as many as the store has.
func (l *ruleLedger) wantKept(t *testing.T, controllers []*member) {
	t.Helper()
	js, err := jetstream.New(l.nc)
	must(t, err)
	polltest.Within(t, patience, func() error {
		l.mu.Lock()
		missing := maps.Clone(l.acked)
		l.mu.Unlock()
		docs, err := l.store.List(t.Context())
		if err != nil {
			return err
		}
		stored := 0
		for _, doc := range docs {
			delete(missing, doc.Service)
			stored += len(doc.Rules)
		}
		if len(missing) > 0 {
			return fmt.Errorf(noExcuse+"acknowledged rules are lost: %v", missing)
		}
		for _, c := range controllers {
			if loaded := c.metric("grl_controller_rules", nil); loaded < float64(stored) {
				return fmt.Errorf("%s has %v of %d rules", c.process, loaded, stored)
			}
		}
		stream, err := js.Stream(t.Context(), "KV_grl-rules")
		if err == nil && stream.CachedInfo().Config.Replicas != 3 {
			return fmt.Errorf("the rule store has %d copies", stream.CachedInfo().Config.Replicas)
		}
		return err
	})
}
