package core

import "time"

// The client's part of the control law. Each constant names the scenario of
// grl sim whose score needs it.
const (
	// A count has drifted when it is off by more than chance, and by driftShare of
	// a second's count (steady).
	driftShare = 0.1
	// A change is sought in the last 1, 2, 4... looks, up to this many (retry-storm).
	longestChange = 16
	// Traffic that comes in bursts is averaged over burstMemory, and has changed
	// only if a burst differs from the others by burstStep of the smaller (backoff).
	burstMemory = 3 * time.Second
	burstStep   = 1.0

	// What has passed is reported at once if it is unusualSpend times the client's
	// usual second, and largeSpend of the limit (many-callers).
	unusualSpend = 1.25
	largeSpend   = 0.25
	// Early reports of a service come in a burst, and then two a second (pulses).
	earlyCost   = 500 * time.Millisecond
	earlyCredit = 6 * earlyCost
	// A report that serves as a sample gives the rate of this many looks (large-zone).
	sampleLooks = 2

	// With fewer requests a second than this, a client's share is mostly chance, and
	// it drops by the ratio (low-over).
	denseRequests = 2
	// After an overload, credit leaves room for chance, up to this many requests
	// (after-overload), and for the client's mean share of the last shareMemory of
	// drops (batches-one-of-four).
	fewRequests = 12
	shareMemory = 2 * time.Second
	// Credit starts at most this far in debt for what has just passed (surge).
	firstDebt = 350 * time.Millisecond
	// A larger share is paid back to shareDelay before it was granted (failover-instant).
	shareDelay = 50 * time.Millisecond
	// Credit is spread over spendLooks, so that it does not all go to whoever comes
	// first, and uneven traffic gets at most peakSecond times it in any second (backoff).
	spendLooks = 2
	peakSecond = 1.15
	// A surge that is held to its peak saves at most keptInASurge of its credit (pulses).
	keptInASurge = 300 * time.Millisecond
)
