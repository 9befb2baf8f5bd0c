package quota

import (
	"time"

	"github.com/grl/grl/schema/wire"
)

const (
	// All clients' leases together are at most this part of a quota, which bounds
	// how early a request can be refused.
	leasedParts = 100
	// A lease doubles if the last one was used up within leaseGrowth, and goes back
	// once it has lain unused for leaseIdle.
	leaseGrowth = 2 * time.Second
	leaseIdle   = time.Second
	// A refusal is repeated from memory for this long. Units that come back to an
	// empty counter are announced, so asking again only covers a lost message.
	trustEmpty = 10 * time.Second
	trustShort = time.Second
)

// An account is what one client knows of one counter.
type account struct {
	counter wire.Counter
	service string
	quota   int64
	clients int64
	end     time.Time

	// used is the count in the last answer, which includes held. owed is what the
	// counter has yet to be told, and sent what a call is telling it. Both are
	// negative for units that go back.
	used, held, owed, sent int64
	// lease is how many units to take beyond those that requests wait for.
	lease int64

	// These are on the monotonic clock. heard is 0 while used cannot be trusted.
	heard, asked, spent, aloneUntil time.Duration

	waiting         []*Claim
	queued, calling bool
	// freed means that units came back during the call, so its answer may be old.
	freed bool
	// chargedLate means that costs come after responses. A lease would then let
	// requests through after another client's charge had used the quota up.
	chargedLate bool
	// looked means that someone asks without counting, as Envoy does before a
	// request whose cost it sends afterwards.
	looked bool
}

// left is how much of the quota this client could still spend, as far as it knows.
func (a *account) left() int64 { return a.quota - a.used - a.sent - a.owed + a.held }

// lacks reports whether a cost can be refused with no call.
func (a *account) lacks(cost int64, now time.Duration) bool {
	need, trust := max(cost, 1), trustShort
	if a.left() <= 0 {
		trust = trustEmpty
	}
	return need > a.quota || a.held < need && a.left() < need && a.heard != 0 && now-a.heard < trust
}

// spend takes a cost from the lease, and owes the rest.
func (a *account) spend(cost int64, now time.Duration) {
	fromLease := min(cost, a.held)
	a.held, a.owed, a.spent = a.held-fromLease, min(a.owed+cost-fromLease, wire.MaxUnits), now
}

// receive adds units, which first pay what is owed.
func (a *account) receive(units int64) {
	repaid := min(units, max(0, a.owed))
	a.owed, a.held = a.owed-repaid, a.held+units-repaid
}

// keepAtMost gives back the rest of the lease.
func (a *account) keepAtMost(units int64) {
	if surplus := a.held - units; surplus > 0 {
		a.held, a.owed = units, a.owed-surplus
	}
}

// change returns what to ask of the counter now.
func (a *account) change(now time.Duration) *wire.QuotaChange {
	c := &wire.QuotaChange{Service: a.service, Counter: a.counter.Name(), Quota: a.quota, Owed: a.owed}
	a.sent, a.owed, a.queued, a.calling, a.freed = a.owed, 0, false, true, false
	var costs, cheapest int64
	for _, claim := range a.waiting {
		if costs += claim.Cost; cheapest == 0 || claim.Cost > 0 && claim.Cost < cheapest {
			cheapest = claim.Cost
		}
	}
	if costs > a.held {
		a.sizeLease(costs, now)
		c.Want, c.Least = min(costs-a.held+a.lease, a.quota), max(1, cheapest-a.held)
	}
	return c
}

// sizeLease follows the client's own rate, and shrinks with what is left.
func (a *account) sizeLease(costs int64, now time.Duration) {
	a.lease /= 2
	if a.asked != 0 && now-a.asked < leaseGrowth {
		a.lease = max(4*a.lease, 2*costs)
	}
	a.asked = now
	a.lease = max(0, min(a.lease, a.quota/leasedParts/a.clients, (a.left()-costs)/(2*a.clients)))
	if a.chargedLate {
		a.lease = 0
	}
}

// settled reports whether forgetting the account would lose only what NATS knows.
func (a *account) settled() bool { return a.held == 0 && a.owed == 0 && !a.busy() }

func (a *account) busy() bool { return a.queued || a.calling || len(a.waiting) > 0 }
