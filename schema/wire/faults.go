package wire

// A Fault is something wrong at a client, as a bit of Report.Faults. Clients are
// too many to survey, so they say it unasked.
type Fault uint32

// The faults. Each bit keeps its meaning.
const (
	FailingOpen Fault = 1 << iota
	IgnoringPasses
	Untracked
	QuotaOffline
	ForgettingKeys
)
