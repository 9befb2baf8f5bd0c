package ruleops

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/grl/grl/streams/rulestore"
)

// ReadFailed reports whether a read's error leaves nothing to show. After any
// other, the read has returned the last good rules.
func ReadFailed(err error) bool { return err != nil && !errors.Is(err, rulestore.ErrUnreadable) }

// documents returns one service's document, or all if service is empty.
func documents(ctx context.Context, store *rulestore.Store, service string) ([]rulestore.Document, error) {
	if service == "" {
		return store.List(ctx)
	}
	doc, err := store.Get(ctx, service)
	return []rulestore.Document{doc}, err
}

// A ListedService is the stored rules of one service.
type ListedService struct {
	Service  string       `json:"service"`
	Revision uint64       `json:"revision"`
	Rules    []ListedRule `json:"rules"`
}

// A ListedRule is a stored rule. Its two limits differ only under a schedule, and a
// quota has neither.
type ListedRule struct {
	rulestore.Entry
	ShownLimit *float64 `json:"limit,omitempty"`
	LimitNow   *float64 `json:"limit_now,omitempty"`
}

func listed(e rulestore.Entry, now time.Time) ListedRule {
	if e.Quota != nil {
		return ListedRule{Entry: e}
	}
	return ListedRule{e, &e.Limit, new(e.LimitAt(now))}
}

// List returns the rules of one service or, if that is empty, of all that have any.
func List(ctx context.Context, store *rulestore.Store, service string) ([]ListedService, error) {
	docs, err := documents(ctx, store, service)
	services, now := []ListedService{}, time.Now()
	for _, doc := range docs {
		s := ListedService{Service: doc.Service, Revision: doc.Journal.Latest()}
		for _, e := range doc.Current(now).Rules {
			s.Rules = append(s.Rules, listed(e, now))
		}
		if len(s.Rules) > 0 {
			services = append(services, s)
		}
	}
	return services, err
}

// A ListedThrottle is a throttle in force.
type ListedThrottle struct {
	Service string `json:"service"`
	rulestore.Entry
}

// Throttles is List for throttles alone.
func Throttles(ctx context.Context, store *rulestore.Store, service string) ([]ListedThrottle, error) {
	services, err := List(ctx, store, service)
	throttles := []ListedThrottle{}
	for _, s := range services {
		for _, r := range s.Rules {
			if r.Source == rulestore.SourceThrottle {
				throttles = append(throttles, ListedThrottle{s.Service, r.Entry})
			}
		}
	}
	return throttles, err
}

// A PastChange is one record of a service's journal.
type PastChange struct {
	Service string `json:"service"`
	rulestore.Record
	Edits Edits `json:"edits"` // the record's
}

// History returns the changes that people made to one service or, if that is
// empty, to all. The newest is first.
func History(ctx context.Context, store *rulestore.Store, service string) ([]PastChange, error) {
	docs, err := documents(ctx, store, service)
	changes := []PastChange{}
	for _, doc := range docs {
		for _, r := range slices.Backward(doc.Journal.Records) {
			changes = append(changes, PastChange{doc.Service, r, r.Edits})
		}
	}
	if service == "" { // One service's revisions give its order better than its writers' clocks.
		slices.SortStableFunc(changes, func(a, b PastChange) int { return b.At.Compare(a.At) })
	}
	return changes, err
}
