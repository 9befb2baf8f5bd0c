package quota

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// These tests run in virtual time, against a store that answers after a delay.
// Package counting tests the client against the real one.
type store struct {
	mu      sync.Mutex
	used    map[wire.Counter]int64
	clients []*Client
	delay   atomic.Int64
	calls   atomic.Int64
}

func newStore(t *testing.T, clients int, count int64) *store {
	s := &store{used: map[wire.Counter]int64{}}
	s.delay.Store(int64(time.Millisecond))
	rules := []schema.Rule{{Name: "q", Quota: &schema.Quota{Count: count, Window: schema.Year, Per: []schema.Attribute{"user"}}}}
	born := time.Now().Add(-time.Second)
	ctx, stop := context.WithCancel(context.Background())
	for range clients {
		c := New("us/a", func() time.Duration { return time.Since(born) })
		c.SetRules("api", rules, &wire.Control{Clients: clients})
		s.clients = append(s.clients, c)
		go c.Run(ctx, func(_ string, call *wire.QuotaCall) error {
			s.calls.Add(1)
			time.AfterFunc(time.Duration(s.delay.Load()), func() { c.NoteAnswer(s.answer(call)) })
			return nil
		})
	}
	t.Cleanup(func() {
		stop()
		time.Sleep(time.Hour)
	})
	return s
}

func (s *store) answer(call *wire.QuotaCall) *wire.QuotaAnswer {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &wire.QuotaAnswer{Id: call.Id, Controller: "one"}
	for _, c := range call.Changes {
		counter := c.Counter.Value()
		wasEmpty := s.used[counter] >= c.Quota
		s.used[counter] += c.Owed
		granted := min(c.Want, c.Quota-s.used[counter])
		if granted < c.Least {
			granted = 0
		}
		s.used[counter] += granted
		m.Results = append(m.Results, &wire.QuotaResult{Granted: granted, Used: s.used[counter]})
		for _, client := range s.clients {
			if wasEmpty && s.used[counter] < c.Quota {
				client.NoteFreed(&wire.QuotaFreed{Counter: c.Counter})
			}
		}
	}
	return m
}

func (s *store) total() (sum int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, used := range s.used {
		sum += used
	}
	return sum
}

func ask(c *Client, user string, cost int64) (allowed bool, waited time.Duration) {
	began, s := time.Now(), c.Service("api")
	claims := s.AppendClaims(nil, &match.Request{Attributes: map[string]string{"user": user}}, Claim{Cost: cost}, began)
	return !s.RefuseKnown(claims) && !s.Take(context.Background(), claims), time.Since(began)
}

func TestAQuotaIsNeverPassedAndRefusesEarlyByAtMostAHundredth(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			draws := rand.New(rand.NewPCG(seed, 0))
			count, clients, costliest := int64(1)<<draws.IntN(14), 1+draws.IntN(8), 1+draws.Int64N(3)
			s := newStore(t, clients, count)
			var spent atomic.Int64
			// Each worker may also have a cost that it was granted and has not yet noted.
			const workers = 4
			var working sync.WaitGroup
			for worker := range uint64(workers) {
				working.Go(func() {
					draws := rand.New(rand.NewPCG(seed, 1+worker))
					for until := time.Now().Add(time.Hour); time.Now().Before(until); {
						cost, client := 1+draws.Int64N(costliest), s.clients[min(draws.IntN(clients), draws.IntN(clients))]
						if allowed, _ := ask(client, "ann", cost); allowed {
							spent.Add(cost)
						} else if left := count - spent.Load(); left > count/100+(workers+1)*costliest {
							t.Errorf("seed %d: refused with %d of %d left", seed, left, count)
						} else {
							until = time.Now().Add(min(time.Until(until), 3*time.Second))
							time.Sleep(10 * time.Millisecond)
						}
						time.Sleep(time.Duration(draws.Int64N(int64(time.Millisecond))))
					}
				})
			}
			working.Wait()
			time.Sleep(2 * leaseIdle)
			if spent.Load() != count || s.total() != count {
				t.Errorf("seed %d: %d passed and the counter holds %d, want %d", seed, spent.Load(), s.total(), count)
			}
		})
	}
}

func TestOnlyTheFirstRequestWaitsForAFrozenStoreAndNothingCountsTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, 1, 10)
		c := s.clients[0]
		s.delay.Store(int64(5 * time.Second))
		if allowed, waited := ask(c, "ann", 1); !allowed || waited != Deadline {
			t.Errorf("the first request: allowed %v after %v", allowed, waited)
		}
		for i := 1; i < 30; i++ {
			time.Sleep(100 * time.Millisecond)
			if allowed, waited := ask(c, "ann", 1); allowed != (i < 10) || waited != 0 {
				t.Errorf("request %d: allowed %v after %v", i, allowed, waited)
			}
		}
		s.delay.Store(int64(time.Millisecond))
		time.Sleep(10 * time.Second)
		if c.Offline() || s.total() != 10 {
			t.Errorf("afterwards offline is %v and the counter holds %d, want 10", c.Offline(), s.total())
		}
	})
}

func TestAnIdleClientMakesNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, 1, 1_000_000)
		for range 1000 {
			ask(s.clients[0], "ann", 1)
		}
		time.Sleep(2 * leaseIdle)
		calls := s.calls.Load()
		time.Sleep(time.Minute)
		if calls > 20 || s.calls.Load() != calls || s.total() != 1000 {
			t.Errorf("%d calls, and %d a minute later; the counter holds %d", calls, s.calls.Load(), s.total())
		}
	})
}

func TestAFloodOfKeysIsBoundedAndSparesOneThatIsUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, 1, 10)
		c := s.clients[0]
		s.delay.Store(int64(time.Minute))
		ask(c, "heavy", 10)
		for i := range MaxKeys + 20_000 {
			ask(c, strconv.Itoa(i), 1)
		}
		if allowed, _ := ask(c, "heavy", 1); allowed {
			t.Error("the flood gave a key a fresh quota")
		}
		c.leases.mu.Lock()
		defer c.leases.mu.Unlock()
		if keys, forgotten := len(c.leases.accounts), c.leases.forgotten.Load(); keys != MaxKeys || forgotten != 20_001 {
			t.Errorf("%d keys are held and %d were forgotten", keys, forgotten)
		}
	})
}
