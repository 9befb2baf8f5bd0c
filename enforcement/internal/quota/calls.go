package quota

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

const (
	// While calls come thick and fast, each waits this long for company, since a
	// message costs far more than one more change in it.
	linger = 2 * time.Millisecond
	// Leases, debts and calls are looked over this often, and a probe is sent if NATS
	// is not answering.
	reviewEvery = 200 * time.Millisecond
	sweepEvery  = 5 * time.Second
	// A call stops holding up its accounts after abandonAfter, but its units are
	// still taken if they come within forgetAfter.
	abandonAfter = time.Second
	forgetAfter  = 30 * time.Second
	// After a failure, calls go for this long to the controller that answered the
	// probe. NATS takes minutes to drop one that has frozen.
	stickFor = 30 * time.Second
	// A key that NATS had no room for is tried again after this.
	retryFull = 10 * time.Second
)

// calls is the state of the conversation with the controllers.
type calls struct {
	lastID  uint64
	pending map[uint64]*call
	// probe reads a counter whose call failed. It is nil unless one is due.
	probe, nextProbe *wire.QuotaChange
	controller       string
	stickUntil       time.Duration
}

type call struct {
	accounts  []*account // none in a probe
	at        time.Duration
	abandoned bool
}

// A Sender publishes a call to a controller. It may block.
type Sender func(controller string, call *wire.QuotaCall) error

// run makes all the calls, so that no request touches the connection. It sleeps
// while there is nothing to look after.
func (l *leases) run(ctx context.Context, send Sender) {
	var review, sweep <-chan time.Time
	var lastCall time.Duration
	for {
		select {
		case <-ctx.Done():
			l.releaseAll()
			for l.call(send) > 0 {
			}
			return
		case <-l.wake:
		case <-review:
			review = nil
			l.review()
		case <-sweep:
			sweep = nil
			l.sweep(time.Now())
		}
		crowded := l.crowded(lastCall)
		for n := wire.MaxChanges; n == wire.MaxChanges; {
			if n = l.call(send); n > 0 {
				lastCall, crowded = l.clock(), crowded || n > 1
			}
		}
		reviewing, sweeping := l.chores()
		if review == nil && reviewing {
			review = time.After(reviewEvery)
		}
		if sweep == nil && sweeping {
			sweep = time.After(sweepEvery)
		}
		if crowded {
			time.Sleep(linger)
		}
	}
}

// crowded reports whether a new call would overlap the last one.
func (l *leases) crowded(lastCall time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) > 0 && l.calls.pending[l.calls.lastID] != nil && l.clock()-lastCall < linger
}

func (l *leases) chores() (review, sweep bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)+len(l.calls.pending) > 0 || l.offline.Load(), len(l.accounts) > 0
}

// call sends what is queued, and returns how many changes that was.
func (l *leases) call(send Sender) int {
	controller, m := l.nextCall()
	if m == nil {
		return 0
	}
	if send(controller, m) != nil {
		l.noteAnswer(&wire.QuotaAnswer{Id: m.Id, Results: slices.Repeat([]*wire.QuotaResult{{Failed: true}}, len(m.Changes))})
	}
	return len(m.Changes)
}

func (l *leases) nextCall() (controller string, _ *wire.QuotaCall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	m, c := &wire.QuotaCall{Version: wire.Version, Id: l.calls.lastID + 1}, &call{at: now}
	if l.calls.nextProbe != nil {
		m.Changes, l.calls.nextProbe = []*wire.QuotaChange{l.calls.nextProbe}, nil
	} else {
		n := min(len(l.queue), wire.MaxChanges)
		c.accounts, l.queue = l.queue[:n:n], l.queue[n:]
		for _, a := range c.accounts {
			m.Changes = append(m.Changes, a.change(now))
		}
	}
	if len(m.Changes) == 0 {
		return "", nil
	}
	l.calls.lastID, l.calls.pending[m.Id] = m.Id, c
	if now < l.calls.stickUntil {
		return l.calls.controller, m
	}
	return bus.AnyController, m
}

func (l *leases) noteAnswer(m *wire.QuotaAnswer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, now := l.calls.pending[m.Id], l.clock()
	if c == nil || len(m.Results) != max(1, len(c.accounts)) {
		return
	}
	delete(l.calls.pending, m.Id)
	for i, a := range c.accounts {
		if c.abandoned {
			a.receive(m.Results[i].Granted)
			a.used += m.Results[i].Granted
		} else {
			l.settle(a, m.Results[i])
		}
		l.serve(a)
	}
	switch {
	case !l.offline.Load() || slices.ContainsFunc(m.Results, (*wire.QuotaResult).GetFailed):
	case now-c.at < Deadline:
		l.offline.Store(false)
		l.calls.controller, l.calls.stickUntil, l.calls.nextProbe = m.Controller, now+stickFor, nil
		l.queueDebts()
	case len(c.accounts) > 0:
		l.calls.nextProbe = l.calls.probe // it may have been one slow answer
		l.wakeCaller()
	}
}

func (l *leases) settle(a *account, r *wire.QuotaResult) {
	sent := a.sent
	a.sent, a.calling = 0, false
	switch {
	case r.Failed:
		// It may have been counted. Units must not go back twice, and a debt may well be paid twice.
		a.owed += max(0, sent)
		l.goOffline(a)
	case r.Full:
		a.owed, a.aloneUntil = a.owed+sent, l.clock()+retryFull
	default:
		a.used, a.heard, a.spent = r.Used, l.clock(), l.clock()
		a.receive(r.Granted)
		if a.freed {
			a.heard = 0
		}
	}
}

// goOffline ends every wait, and lets no new one begin until a probe succeeds.
func (l *leases) goOffline(failed *account) {
	if l.offline.Swap(true) {
		return
	}
	l.calls.probe = &wire.QuotaChange{Service: failed.service, Counter: failed.counter.Name(), Quota: failed.quota}
	l.calls.nextProbe, l.calls.stickUntil = l.calls.probe, 0
	waiting := append(l.queue, failed)
	for _, a := range l.queue {
		a.queued = false
	}
	l.queue = nil
	for _, c := range l.calls.pending {
		waiting = append(waiting, c.accounts...)
	}
	for _, a := range waiting {
		l.serve(a)
	}
	l.wakeCaller()
}

// review returns idle leases, pays debts, and gives up on calls.
func (l *leases) review() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	maps.DeleteFunc(l.calls.pending, func(_ uint64, c *call) bool { return now-c.at > forgetAfter })
	for _, c := range l.calls.pending {
		if c.abandoned || now-c.at < abandonAfter {
			continue
		}
		c.abandoned = true
		for _, a := range c.accounts {
			// It will most likely arrive yet, so it is not sent again.
			a.used, a.sent, a.calling = a.used+a.sent, 0, false
			l.goOffline(a)
		}
	}
	if l.offline.Load() {
		l.calls.nextProbe = l.calls.probe
	} else {
		l.queueDebts()
	}
}

// queueDebts queues one call's worth, so that an outage's debts do not start another.
func (l *leases) queueDebts() {
	now, looked := l.clock(), 0
	for a := range l.open {
		if now-a.spent >= leaseIdle && len(a.waiting) == 0 {
			a.keepAtMost(0)
		}
		if a.owed != 0 {
			l.enqueue(a)
		} else if a.held == 0 {
			delete(l.open, a)
		}
		if looked++; len(l.queue) >= wire.MaxChanges || looked == MaxKeys/10 {
			return
		}
	}
}

// sweep forgets the accounts whose windows have ended.
func (l *leases) sweep(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.accounts, func(_ wire.Counter, a *account) bool {
		ended := !now.Before(a.end) && !a.busy()
		if ended {
			delete(l.open, a)
		}
		return ended
	})
}

func (l *leases) releaseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.open {
		a.keepAtMost(0)
		// A call that is under way has taken its debt along, so one more can follow it.
		a.calling = false
		if a.owed != 0 {
			l.enqueue(a)
		}
	}
}
