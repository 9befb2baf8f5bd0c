package aggregator

import "time"

// The aggregator's part of the control law. Each constant names the scenario of
// grl sim whose score needs it.
const (
	// A sum is passed on early once it has moved by this share, and beyond chance.
	earlyChange = 0.05
	// Early totals come at most every earlyGap, and after a burst every earlyCost (surge).
	earlyGap    = 5 * time.Millisecond
	earlyCost   = 100 * time.Millisecond
	earlyCredit = 20 * earlyCost

	// A new client's request for ratios is passed on at once, in the long run every
	// firstPromptCost (short-lived). One that keeps asking waits for promptGap.
	firstPromptCost = 20 * time.Millisecond
	promptGap       = 250 * time.Millisecond

	// In a large zone not every client can report a surge at once. The latest
	// regular reports, about sampleSize of them, then stand for all, less
	// sampleErrors of their standard error (large-zone).
	sampleSize     = 400
	sampleErrors   = 4
	smallestSample = 25
	sampleLife     = time.Second
)
