package schema

// RatiosVersion is the version of the Ratios message that this code speaks.
const RatiosVersion = 1

// Ratios tells the clients of one zone what share of one service's requests to
// drop. It travels as JSON, and each message replaces the one before.
type Ratios struct {
	Version int    `json:"version"`
	Service string `json:"service"`
	Zone    Zone   `json:"zone"`
	// TTLMillis is how long the message holds, from its arrival.
	TTLMillis int64 `json:"ttl_ms"`
	// Ratios has the exact entries, then the patterns in matching order.
	Ratios []Ratio `json:"ratios"`

	// Source names one run of one controller. Seq rises with each of its
	// messages, and UptimeMillis is its monotonic clock when it sent this one.
	Source       string `json:"source,omitempty"`
	Seq          uint64 `json:"seq,omitempty"`
	UptimeMillis int64  `json:"uptime_ms,omitempty"`

	// Callers and Procedures are the patterns that the service's rules mention.
	// A full table folds names by them, so that no rule loses sight of its traffic.
	Callers    Patterns `json:"callers,omitempty"`
	Procedures Patterns `json:"procedures,omitempty"`
	// EarlyGapMillis is the least time between one client's early reports. Zero
	// asks for none, as for a service with no rules.
	EarlyGapMillis int64 `json:"early_gap_ms,omitempty"`
}

// A Ratio is the verdict on one bucket, or on every bucket that matches a
// pattern and has no exact entry.
type Ratio struct {
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	// Drop is the share of offered requests to drop, from 0 to 1.
	Drop float64 `json:"drop"`
	// ShadowDrop is the further share of offered that ShadowRule would drop.
	ShadowDrop float64 `json:"shadow_drop"`
	// Rule is the enforced rule that drops the most. Where only shadow rules
	// would drop, it is the same as ShadowRule.
	Rule       string `json:"rule"`
	ShadowRule string `json:"shadow_rule,omitempty"`
	Pattern    bool   `json:"pattern,omitempty"`
}

// Lookup returns the entry that applies to a bucket, or the zero Ratio. Give it
// names as Bucket.Clean returns them. It scans the message, so it suits tools and
// not a request path.
func (m *Ratios) Lookup(caller, procedure string) Ratio {
	for _, r := range m.Ratios {
		if !r.Pattern && r.Caller == caller && r.Procedure == procedure {
			return r
		}
	}
	for _, r := range m.Ratios {
		if r.Pattern && Pattern(r.Caller).Matches(caller) && Pattern(r.Procedure).Matches(procedure) {
			return r
		}
	}
	return Ratio{}
}
