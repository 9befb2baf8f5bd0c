package counting_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/counting"
	"github.com/grl/grl/streams/counters"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

// The windows are a year long, so that none ends during a test.

func (r *region) counter(rule int, attributes enforcement.Attributes) wire.Counter {
	return match.CounterOf("api", &r.rules[rule], schema.Zone(r.name+"/a"), &match.Request{Attributes: attributes}, time.Now())
}

func (r *region) awaitUsed(rule int, attributes enforcement.Attributes, wanted int64) {
	r.t.Helper()
	polltest.Within(r.t, 30*time.Second, func() error {
		used, err := counting.Used(r.t.Context(), r.nc, "api", &r.rules[rule], r.counter(rule, attributes))
		if err == nil && used != wanted {
			err = fmt.Errorf("the counter holds %d, want %d", used, wanted)
		}
		return err
	})
}

func TestASmallQuotaIsExactAcrossClients(t *testing.T) {
	r := start(t, 4, "{name: logins, per: [user], quota: 10/year}")
	r.online(func(key enforcement.Attributes) func() {
		allowed := r.atOnce(40, key)
		calls := r.sum("grl_quota_calls_total")
		later := r.inTurn(1000, key)
		calls = r.sum("grl_quota_calls_total") - calls
		return func() {
			want(t, "allowed of 40 at once", allowed, 10)
			want(t, "allowed later", later, 0)
			want(t, "calls for a key that is used up", calls, 0)
			r.awaitUsed(0, key, 10)
		}
	})
	want(t, "allowed without the attribute", r.inTurn(20, nil), 20)
}

func TestALargeQuotaIsLeasedAndStillExact(t *testing.T) {
	r := start(t, 4, "{name: plan, per: [user], quota: 50000/year}")
	r.online(func(key enforcement.Attributes) func() {
		calls := r.sum("grl_quota_calls_total")
		early := 49_500 - r.inTurn(49_500, key)
		rest := r.inTurn(3000, key)
		calls = r.sum("grl_quota_calls_total") - calls
		return func() {
			want(t, "refused in the first 99%", early, 0)
			want(t, "allowed of the rest", rest, 500)
			if calls > 1000 {
				t.Errorf("%v calls for 50,000 requests", calls)
			}
		}
	})
}

func TestUnusedUnitsGoBackToAKeyThatKeepsAsking(t *testing.T) {
	r := start(t, 2, "{name: plan, per: [user], quota: 2000/year}")
	r.online(func(key enforcement.Attributes) func() {
		allowed := r.inTurn(102, key) // leaves both with a lease
		polltest.Until(t, "the whole quota at one limiter", func() bool {
			for r.check(0, 1, key).Allowed {
				allowed++
			}
			return allowed >= 2000
		})
		return func() { want(t, "allowed", allowed, 2000) }
	})
}

func TestAClosingLimiterReturnsItsLease(t *testing.T) {
	r := start(t, 1, "{name: plan, per: [user], quota: 100000/year}")
	r.inTurn(100, user("a"))
	_ = r.limiters[0].Close()
	r.awaitUsed(0, user("a"), 100)
}

func TestARefusedRequestIsChargedToNoQuota(t *testing.T) {
	r := start(t, 2, `{name: small, per: [user], quota: 3/year}, {name: large, per: [user], quota: 20/year},
		{name: trial, per: [user], quota: 1/year, mode: shadow}, {name: block, procedures: [/blocked], limit: 0}`)
	r.online(func(key enforcement.Attributes) func() {
		blocked := r.limiters[0].Check(t.Context(), enforcement.Request{Service: "api", Procedure: "/blocked"}, key)
		first, second, tooCostly := r.check(0, 1, key), r.check(0, 1, key), r.check(1, 2, key)
		rest, last := r.inTurn(10, key), r.check(0, 1, key)
		return func() {
			want(t, "a blocked request", blocked, enforcement.Answer{Decision: enforcement.Decision{Rule: "block"}, RetryAfter: time.Second})
			want(t, "the first", first.Decision, enforcement.Decision{Allowed: true})
			want(t, "the quota with least left", fmt.Sprint(first.Quota.Rule, first.Quota.Left, first.Quota.Count), "small2 3")
			want(t, "the second", second.Decision, enforcement.Decision{Allowed: true, Shadow: true, Rule: "trial"})
			want(t, "one that costs more than is left", tooCostly.Decision, enforcement.Decision{Rule: "small"})
			want(t, "allowed of the rest", rest, 1)
			if _, end := schema.Year.Around(time.Now()); (time.Until(end) - last.RetryAfter).Abs() > time.Minute {
				t.Errorf("told to wait %v, and the year ends at %v", last.RetryAfter, end)
			}
			r.awaitUsed(0, key, 3)
			r.awaitUsed(1, key, 3)
		}
	})
}

func TestAChargeAfterTheResponseRefusesTheNextRequest(t *testing.T) {
	r := start(t, 2, "{name: tokens, per: [user], quota: 6000/year}, {name: calls, per: [user], quota: 100/year, counts: requests}")
	r.online(func(key enforcement.Attributes) func() {
		allowed := int64(0)
		for i := range 10 {
			if r.check(i, 1, key).Allowed {
				allowed++
				r.limiters[i%2].Charge(enforcement.Request{Service: "api", Cost: 1299}, key)
				r.awaitUsed(0, key, 1300*allowed)
			}
		}
		return func() {
			want(t, "allowed", allowed, 5)
			r.awaitUsed(1, key, 5)
		}
	})
}

func TestACostAfterAPeekIsCountedWhateverIsLeft(t *testing.T) {
	r := start(t, 1, "{name: tokens, per: [user], quota: 6000/year}")
	r.online(func(key enforcement.Attributes) func() {
		ask := func(p enforcement.Part) bool {
			return r.limiters[0].CheckParts(t.Context(), "api", []enforcement.Part{p}, []enforcement.Attributes{key})[0].Allowed
		}
		served := 0
		for range 10 {
			if ask(enforcement.Part{Peek: true}) {
				served++
				ask(enforcement.Part{Cost: 1300, AfterPeek: true})
			}
		}
		return func() {
			want(t, "served", served, 5)
			r.awaitUsed(0, key, 6500)
		}
	})
}

func TestClearingACounterGivesTheQuotaBack(t *testing.T) {
	r := start(t, 2, "{name: logins, per: [user], quota: 5/year}")
	r.online(func(key enforcement.Attributes) func() {
		r.inTurn(10, key)
		freed, _, err := counting.Clear(t.Context(), r.nc, "api", &r.rules[0], r.counter(0, key))
		if err != nil {
			t.Fatal(err)
		}
		// Sooner than a limiter would ask again by itself.
		polltest.Every(t, time.Millisecond, 5*time.Second, func() error {
			if a := r.check(0, 1, key); !a.Allowed {
				return fmt.Errorf("still refused: %+v", a)
			}
			return nil
		})
		return func() {
			want(t, "freed", freed, 5)
			r.awaitUsed(0, key, 1)
		}
	})
}

func TestEachClientHoldsTheQuotaThroughAnOutageAndThenPaysUp(t *testing.T) {
	r := start(t, 2, "{name: logins, per: [user], quota: 10/year}")
	r.inTurn(4, user("a"))
	r.awaitUsed(0, user("a"), 4)
	r.server.Stop()
	want(t, "allowed of a new key with NATS down", r.inTurn(100, user("b")), 20)
	r.server.Restart()
	r.awaitUsed(0, user("a"), 4)
	r.awaitUsed(0, user("b"), 20)
	want(t, "allowed of that key afterwards", r.inTurn(10, user("b")), 0)
}

func TestAFloodOfKeysPushesOutNoLiveCounter(t *testing.T) {
	r := startOn(t, natstest.Start(t), counting.Config{Region: "us", Config: counters.Config{MaxKeys: 50}}, 2, "{name: logins, per: [user], quota: 10/year}")
	r.inTurn(4, user("live"))
	r.awaitUsed(0, user("live"), 4)
	for i := range 500 {
		r.check(i, 1, user(fmt.Sprint(i)))
	}
	polltest.Until(t, "the bound to show", func() bool {
		return r.sum("grl_controller_quota_keys_used_ratio") >= 1 && r.sum("grl_controller_quota_full_total") > 0
	})
	if keys := r.sum("grl_controller_quota_keys"); keys > 300 {
		t.Errorf("NATS holds %v keys", keys)
	}
	r.inTurn(2, user("live"))
	r.awaitUsed(0, user("live"), 6)
	want(t, "allowed of a key with no room, by two clients' own counts", r.inTurn(50, user("late")), 20)
}

func TestCountersGoWhenTheirWindowEnds(t *testing.T) {
	t.Parallel()
	r := start(t, 1, "{name: burst, per: [user], quota: 2/s}")
	for i := range 100 {
		r.check(0, 1, user(fmt.Sprint(i)))
	}
	polltest.Until(t, "the keys", func() bool { return r.sum("grl_controller_quota_keys") >= 50 })
	polltest.Until(t, "the keys to go", func() bool { return r.sum("grl_controller_quota_keys") == 0 })
}
