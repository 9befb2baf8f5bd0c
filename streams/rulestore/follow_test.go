package rulestore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// calls has one line for each call of onChange, such as "maps/a=1 maps/b=2".
type calls chan string

func follow(t *testing.T, s *Store) calls {
	c := make(calls, 100)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		err := s.Follow(t.Context(), func(sets []schema.RuleSet) {
			var words []string
			for _, set := range sets {
				for _, r := range set.Rules {
					words = append(words, fmt.Sprintf("%s/%s=%v", set.Service, r.Name, r.Limit))
				}
			}
			c <- strings.Join(words, " ")
		})
		if err != nil {
			t.Error(err)
		}
	})
	return c
}

// next demands the very next call, so rules that vanish for a moment fail a test.
func (c calls) next(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-c:
		if got != want {
			t.Fatalf("got the rules %q, want %q", got, want)
		}
	case <-time.After(patience):
		t.Fatalf("never got the rules %q", want)
	}
}

func TestFollowTellsEachChangeOnce(t *testing.T) {
	t.Parallel()
	s := connect(t, natstest.Start(t))
	c := follow(t, s)
	c.next(t, "")
	replace(t, s, byFile, "maps", rule("a", 1))
	c.next(t, "maps/a=1")
	replace(t, s, Change{Source: SourceFile, Origin: "/rules"}, "maps", rule("a", 1))
	replace(t, s, byFile, "eats", rule("b", 2))
	c.next(t, "eats/b=2 maps/a=1")
	replace(t, s, byFile, "maps")
	c.next(t, "eats/b=2")
	if err := rawBucket(t, s).Delete(t.Context(), "service.eats"); err != nil {
		t.Fatal(err)
	}
	c.next(t, "")
	replace(t, s, byFile, "eats", rule("b", 3))
	c.next(t, "eats/b=3")
}

// A gate keeps a client from the server while it is shut, and counts its tries.
type gate struct {
	shut  atomic.Bool
	tries atomic.Int64
}

func (g *gate) Dial(network, address string) (net.Conn, error) {
	g.tries.Add(1)
	if g.shut.Load() {
		return nil, errors.New("the gate is shut")
	}
	return net.Dial(network, address)
}

func (g *gate) options() []nats.Option {
	return []nats.Option{nats.SetCustomDialer(g), nats.CustomReconnectDelay(func(int) time.Duration { return time.Millisecond })}
}

func TestFollowOutlastsAnyRetryCount(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	replace(t, connect(t, server), byFile, "maps", rule("a", 1))
	server.Stop()

	var g gate
	s := connect(t, server, g.options()...)
	if _, err := s.List(t.Context()); !errors.Is(err, errNotConnected) {
		t.Errorf("List with NATS down: %v", err)
	}
	c := follow(t, s)
	server.Restart()
	c.next(t, "maps/a=1")

	server.Stop()
	g.tries.Store(0)
	polltest.Until(t, "many reconnects", func() bool { return g.tries.Load() > 2*nats.DefaultMaxReconnect })
	server.Restart()
	replace(t, connect(t, server), byFile, "maps", rule("a", 2))
	c.next(t, "maps/a=2")
}

func TestAnEmptyStoreIsRefilled(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(context.Context, *natstest.Server, *Store) error{
		"disk lost": func(_ context.Context, server *natstest.Server, _ *Store) error { server.RestartEmpty(); return nil },
		"bucket deleted": func(ctx context.Context, _ *natstest.Server, s *Store) error {
			return s.js.DeleteKeyValue(ctx, bucket)
		},
		"stream purged": func(ctx context.Context, _ *natstest.Server, s *Store) error {
			stream, err := s.js.Stream(ctx, "KV_"+bucket)
			if err != nil {
				return err
			}
			return stream.Purge(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t)
			s := connect(t, server)
			replace(t, s, byFile, "maps", rule("a", 1))
			replace(t, s, byThrottle, "maps", rule("b", 2))
			want := list(t, s)[0].Rules
			replicas := []calls{follow(t, s), follow(t, connect(t, server))}
			for _, c := range replicas {
				c.next(t, "maps/a=1 maps/b=2")
			}

			if err := lose(t.Context(), server, s); err != nil {
				t.Fatal(err)
			}
			polltest.Until(t, "the rules to be written back", func() bool { return testutil.ToFloat64(s.restores) == 1 })
			if got := list(t, s)[0].Rules; !reflect.DeepEqual(got, want) {
				t.Errorf("restored %+v, want %+v", got, want)
			}
			replace(t, s, byFile, "maps", rule("a", 3))
			for _, c := range replicas {
				c.next(t, "maps/a=3 maps/b=2")
			}
		})
	}
}

func TestWritesToANewStoreMergeWithTheLostRules(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	var g gate
	s := connect(t, server, g.options()...)
	replace(t, s, byFile, "maps", rule("a", 1))
	replace(t, s, byThrottle, "maps", rule("b", 2))
	replace(t, s, byFile, "eats", rule("c", 3))
	replace(t, s, byFile, "rides", rule("d", 4))
	c := follow(t, s)
	c.next(t, "eats/c=3 maps/a=1 maps/b=2 rides/d=4")

	g.shut.Store(true)
	server.RestartEmpty()
	writer := connect(t, server)
	replace(t, writer, byFile, "maps", rule("new", 5))
	replace(t, writer, byFile, "eats")
	g.shut.Store(false)
	c.next(t, "maps/b=2 maps/new=5 rides/d=4")
}

func TestThePollCatchesASilentWatch(t *testing.T) {
	t.Parallel()
	s := connect(t, natstest.Start(t))
	c := follow(t, s)
	c.next(t, "")
	stream, err := s.js.Stream(t.Context(), "KV_"+bucket)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := stream.PauseConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name(), time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	replace(t, s, byFile, "maps", rule("a", 1))
	c.next(t, "maps/a=1")
}

func TestAnUnreadableDocumentLeavesTheLastGoodRules(t *testing.T) {
	t.Parallel()
	const head = `{"version":1,"service":"maps","writes":{"file":{}},`
	server := natstest.Start(t)
	s := connect(t, server)
	replace(t, s, byFile, "maps", rule("a", 1))
	replace(t, s, byThrottle, "maps", rule("b", 2))
	c := follow(t, s)
	c.next(t, "maps/a=1 maps/b=2")

	skipped := 0.0
	for want, text := range map[string]string{
		"invalid character":     "rules!",
		"lacks a version":       "null",
		"format version 2":      `{"version":2,"rules":{"a":1}}`,
		"lacks a limit":         head + `"rules":[{"name":"a","source":"file"}]}`,
		"-1 is out of range":    head + `"rules":[{"name":"a","limit":-1,"source":"file"}]}`,
		`for the service "eat"`: `{"version":1,"service":"eat","rules":[]}`,
	} {
		put(t, s, "service.maps", text)
		skipped++
		polltest.Until(t, "a count of "+text, func() bool { return testutil.ToFloat64(s.unreadable) >= skipped })
		if _, err := s.Replace(t.Context(), schema.RuleSet{Service: "maps"}, byFile); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), want) {
			t.Errorf("writing over %s: got %v, want %s", text, err, want)
		}
		if docs, err := s.List(t.Context()); !errors.Is(err, ErrUnreadable) || len(docs[0].Rules) != 2 {
			t.Errorf("listing %s: got %v, %v", text, docs, err)
		}
	}
	follow(t, connect(t, server)).next(t, "maps/a=1 maps/b=2")

	replace(t, s, Change{Source: SourceFile, Force: true}, "maps", rule("a", 9))
	c.next(t, "maps/a=9 maps/b=2")
}

func TestFollowGoesOnWhenItCannotAddCopies(t *testing.T) {
	server := natstest.Start(t) // alone, so it can hold only one
	writer, reader := connect(t, server), connect(t, server)
	reader.replicas = 3
	replace(t, writer, byFile, "maps", rule("a", 1))
	c := follow(t, reader)
	c.next(t, "maps/a=1")
	replace(t, writer, byFile, "maps", rule("a", 2))
	c.next(t, "maps/a=2")
}
