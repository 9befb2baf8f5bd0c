package quota

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grl/grl/schema/wire"
)

const (
	// Deadline is the longest that a request waits for NATS.
	Deadline = 40 * time.Millisecond
	// MaxKeys is how many counters a client remembers.
	MaxKeys = 100_000
	// To make room, the least useful of so many accounts is forgotten.
	evictionSample = 8
)

// leases is the table of accounts, and the calls that keep it true.
type leases struct {
	clock func() time.Duration
	// whole means that the accounts are the counters themselves, as in NewClosed.
	whole bool

	mu       sync.Mutex
	accounts map[wire.Counter]*account
	open     map[*account]struct{} // those that may hold or owe units
	queue    []*account            // for the next call
	calls    calls

	wake chan struct{}
	// offline means that a call has failed, and no probe has succeeded since.
	offline             atomic.Bool
	ownCount, forgotten atomic.Uint64
}

// A Claim is one request's cost under one quota.
type Claim struct {
	// Part numbers the part of the request that met the quota.
	Part int
	// Cost is 0 to ask whether anything is left.
	Cost int64
	// Late marks a cost that may be for a request that was already served.
	Late bool

	// Refused and Left are set when the claim is judged.
	Refused bool
	Left    int64
	// Overdrawn marks a cost that did not fit, and was taken since its request was served.
	Overdrawn bool

	mayBeLate bool // takes the place of Late under a quota for descriptors
	quiet     bool // a look that no Late cost will follow
	quota     *quota
	counter   wire.Counter
	end       time.Time
	account   *account
	spent     bool
	wait      *wait // nil once it is judged
}

// A wait is one request's wait for all of its claims.
type wait struct {
	claims int
	done   chan struct{}
}

// accountFor finds or makes the account of a claim.
func (l *leases) accountFor(c *Claim) *account {
	a := l.accounts[c.counter]
	if a == nil {
		if len(l.accounts) >= MaxKeys && !l.whole {
			l.evict()
		}
		a = &account{counter: c.counter, service: c.quota.service.name, quota: c.quota.Quota.Count, end: c.end}
		l.accounts[c.counter] = a
	}
	if a.quota != c.quota.Quota.Count {
		a.quota, a.heard = c.quota.Quota.Count, 0
		a.keepAtMost(0)
	}
	if l.whole {
		a.heard = l.clock()
	}
	a.clients = c.quota.clients()
	return a
}

// evict prefers an account that NATS knows all about and that is not refusing.
func (l *leases) evict() {
	var victim *account
	worth := func(a *account) float64 {
		if !a.settled() {
			return 1 + float64(a.quota-a.left())/float64(a.quota+1)
		}
		return float64(a.used) / float64(a.quota+1)
	}
	looked := 0
	for _, a := range l.accounts {
		if a.busy() {
			continue
		}
		if victim == nil || worth(a) < worth(victim) {
			victim = a
		}
		if looked++; looked == evictionSample {
			break
		}
	}
	if victim == nil {
		return // each has a request waiting, which bounds them
	}
	if victim.owed > 0 {
		l.forgotten.Add(1)
	}
	delete(l.accounts, victim.counter)
	delete(l.open, victim)
}

// refuseKnown marks the claims that can be refused from memory, and reports
// whether any of them is enforced.
func (l *leases) refuseKnown(claims []Claim) (refused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	for i := range claims {
		c := &claims[i]
		c.Left = c.quota.Quota.Count
		c.Refused = c.Left < max(c.Cost, 1) && !c.Late
		if a := l.accounts[c.counter]; a != nil && a.quota == c.quota.Quota.Count {
			c.Left, c.Refused = max(0, a.left()), a.lacks(c.Cost, now) && (!c.Late || !a.looked)
		}
		refused = refused || c.Refused && !c.Shadow()
	}
	return refused
}

// take judges the claims of one request, and charges all or none.
func (l *leases) take(ctx context.Context, claims []Claim) {
	w := l.begin(claims)
	if w == nil {
		return
	}
	deadline, late := time.NewTimer(Deadline), false
	select {
	case <-w.done:
	case <-ctx.Done():
	case <-deadline.C:
		late = true
	}
	deadline.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range claims {
		c := &claims[i]
		if c.wait == nil {
			continue
		}
		if late {
			l.goOffline(c.account)
		}
		if c.wait != nil {
			c.account.waiting = slices.DeleteFunc(c.account.waiting, func(other *Claim) bool { return other == c })
			l.judgeAlone(c)
		}
	}
	l.finish(claims)
}

// begin judges what it can from memory. It returns nil if that was all.
func (l *leases) begin(claims []Claim) (w *wait) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	for i := range claims {
		c := &claims[i]
		a := l.accountFor(c)
		c.account, a.looked = a, a.looked || c.Cost == 0 && !c.quiet
		switch {
		case c.Late && a.looked:
			l.chargeLate(c)
		case a.held >= max(c.Cost, 1):
			l.judge(c, true)
		case a.lacks(c.Cost, now):
			l.judge(c, false)
		case l.alone(a):
			l.judgeAlone(c)
		default:
			if w == nil {
				w = &wait{done: make(chan struct{})}
			}
			c.wait, a.waiting = w, append(a.waiting, c)
			w.claims++
			l.enqueue(a)
		}
	}
	if w == nil {
		l.finish(claims)
	}
	return w
}

// alone reports whether the client must go by its own count.
func (l *leases) alone(a *account) bool { return l.offline.Load() || l.clock() < a.aloneUntil }

func (l *leases) judgeAlone(c *Claim) {
	l.ownCount.Add(1)
	l.judge(c, c.account.left() >= max(c.Cost, 1))
	l.watch(c.account)
}

func (l *leases) judge(c *Claim, allowed bool) {
	if allowed {
		c.account.spend(c.Cost, l.clock())
	}
	c.Refused, c.spent, c.Left = !allowed, allowed, max(0, c.account.left())
	if w := c.wait; w != nil {
		c.wait = nil
		if w.claims--; w.claims == 0 {
			close(w.done)
		}
	}
}

// finish takes back what a refused request was charged.
func (l *leases) finish(claims []Claim) {
	if !slices.ContainsFunc(claims, func(c Claim) bool { return c.Refused && !c.Shadow() }) {
		return
	}
	for i := range claims {
		if c := &claims[i]; c.spent {
			c.account.receive(c.Cost)
			c.spent, c.Left = false, max(0, c.account.left())
			l.serve(c.account)
		}
	}
}

// charge adds costs that were known only after their response.
func (l *leases) charge(claims []Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range claims {
		claims[i].account = l.accountFor(&claims[i])
		l.chargeLate(&claims[i])
	}
}

func (l *leases) chargeLate(c *Claim) {
	a := c.account
	a.spend(c.Cost, l.clock())
	a.chargedLate, a.lease = true, 0
	c.Refused, c.Left = false, max(0, a.left())
	l.serve(a)
}

// serve judges the waiting claims that the account now has an answer for, and
// queues a call for the rest and for what it owes.
func (l *leases) serve(a *account) {
	now := l.clock()
	a.waiting = slices.DeleteFunc(a.waiting, func(c *Claim) bool {
		switch {
		case a.held >= max(c.Cost, 1):
			l.judge(c, true)
		case a.lacks(c.Cost, now):
			l.judge(c, false)
		case l.alone(a):
			l.judgeAlone(c)
		case c.Cost == 0 && !a.calling && !a.queued && a.heard != 0:
			l.judge(c, true)
		}
		return c.wait == nil
	})
	if len(a.waiting) == 0 {
		a.keepAtMost(a.lease)
	}
	if len(a.waiting) > 0 || a.owed != 0 {
		l.enqueue(a)
	}
	l.watch(a)
}

// watch has the account looked at until it holds and owes nothing.
func (l *leases) watch(a *account) {
	if a.held == 0 && a.owed == 0 || l.accounts[a.counter] != a {
		return
	}
	if l.open[a] = struct{}{}; len(l.open) == 1 {
		l.wakeCaller()
	}
}

func (l *leases) enqueue(a *account) {
	if !a.queued && !a.calling && !l.alone(a) {
		a.queued, l.queue = true, append(l.queue, a)
		l.wakeCaller()
	}
}

func (l *leases) wakeCaller() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// noteFreed takes the news that a counter has units again.
func (l *leases) noteFreed(m *wire.QuotaFreed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[m.Counter.Value()]
	if a == nil {
		return
	}
	a.heard, a.freed = 0, true
	if m.Cleared {
		a.used, a.held, a.owed = 0, 0, 0
	}
}
