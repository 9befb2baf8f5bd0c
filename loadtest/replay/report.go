package replay

import (
	"time"

	"github.com/grl/grl/schema/wire"
)

// A Report says what rules would have done to recorded traffic.
type Report struct {
	Totals
	// The data runs from From up to To, and has this many Seconds.
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Seconds int64     `json:"seconds"`

	// Rules has those of the replayed services, by service and then as given.
	Rules []RuleRow `json:"rules"`
	// These are in order of most dropped, then most offered. Where one passes
	// 10,000 rows, its lighter half is summed into a row whose Service is *.
	Services   []Row `json:"services"`
	Callers    []Row `json:"callers"`
	Procedures []Row `json:"procedures"`

	// MissingSeconds have no data, and Gaps lists the first 100 runs of them.
	MissingSeconds int64 `json:"missing_seconds"`
	Gaps           []Gap `json:"gaps,omitempty"`
	// Skipped counts unusable records, and SkippedRecords lists the first 100.
	Skipped        int             `json:"skipped"`
	SkippedRecords []SkippedRecord `json:"skipped_records,omitempty"`
	// Notes say why the figures may not be what was meant, such as a service
	// with no rule. They are for people to read.
	Notes []string `json:"notes,omitempty"`
}

// Totals are numbers of requests.
type Totals struct {
	// Offered is Admitted plus Dropped.
	Offered  uint64 `json:"offered"`
	Admitted uint64 `json:"admitted"`
	Dropped  uint64 `json:"dropped"`
	// ShadowDropped are those of Admitted that a shadow rule would drop.
	ShadowDropped uint64 `json:"shadow_dropped"`
	// What happened when the traffic was recorded.
	RecordedDropped       uint64 `json:"recorded_dropped,omitempty"`
	RecordedShadowDropped uint64 `json:"recorded_shadow_dropped,omitempty"`
}

// A Row is the traffic of a service, or of one of its callers, procedures or rules.
type Row struct {
	Service string `json:"service"`
	Name    string `json:"name,omitempty"`
	Totals
}

// A RuleRow is all the traffic that a rule matches, whichever rule dropped it.
type RuleRow struct {
	Row
	// These are the drops that name this rule: of those that cut a bucket, the
	// one that cuts the most.
	DroppedByRule       uint64 `json:"dropped_by_rule"`
	ShadowDroppedByRule uint64 `json:"shadow_dropped_by_rule"`
}

// A Gap has no data from From up to To.
type Gap struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// unjudged returns recorded counts, all admitted.
func unjudged(c wire.Counts) Totals {
	return Totals{Offered: c.Offered, Admitted: c.Offered, RecordedDropped: c.Dropped, RecordedShadowDropped: c.ShadowDropped}
}

func (t *Totals) add(d Totals) {
	t.Offered += d.Offered
	t.Admitted += d.Admitted
	t.Dropped += d.Dropped
	t.ShadowDropped += d.ShadowDropped
	t.RecordedDropped += d.RecordedDropped
	t.RecordedShadowDropped += d.RecordedShadowDropped
}
