package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

const (
	defaultZone schema.Zone = "us/a"
	// A range is led into by this much of what came before it, which is as long
	// as a controller remembers a rate.
	leadIn = 30 * time.Second
)

// A Source is recorded traffic: [Kafka], [Trace], [Memory], [Intervals], or one of your own.
type Source interface {
	// Seconds yields each second that has data, in order. Any error but a
	// [*SkippedRecord] is the last thing that it yields.
	Seconds(ctx context.Context) iter.Seq2[Second, error]
}

// A Second is the traffic of one second. With no counts it had no traffic,
// whereas a second that is left out is a gap in the data.
type Second struct {
	Time   time.Time
	Counts []Count
	// LeadIn marks a second that warms the fleet up, and is not reported.
	LeadIn bool
}

// A Count is one bucket's requests, in one zone and second. A caller or
// procedure that ends in * is an overflow bucket's.
type Count struct {
	// Zone defaults to us/a.
	Zone                       schema.Zone
	Service, Caller, Procedure string
	// Offered includes the other two, which say what happened at the time and
	// are only reported.
	Offered, Dropped, ShadowDropped uint64
	// Request, if set, is what else is known of each of these requests.
	Request *Request
}

func (c *Count) counts() wire.Counts {
	return wire.Counts{Offered: c.Offered, Dropped: c.Dropped, ShadowDropped: c.ShadowDropped}
}

// lane returns the zone and the bucket that a limiter would have counted c under.
func (c *Count) lane() laneKey {
	key := wire.ParseKey(c.Caller, c.Procedure)
	clean := schema.Bucket{Service: c.Service, Caller: key.Caller, Procedure: key.Procedure}.Clean()
	if !wire.IsOverflow(key.Caller) {
		key.Caller = clean.Caller
	}
	if !wire.IsOverflow(key.Procedure) {
		key.Procedure = clean.Procedure
	}
	return laneKey{cmp.Or(c.Zone, defaultZone), core.Name{Service: clean.Service, Key: key}}
}

// Memory is a Source of seconds that you build, in order of time.
type Memory []Second

// Seconds implements [Source].
func (m Memory) Seconds(context.Context) iter.Seq2[Second, error] {
	return func(yield func(Second, error) bool) {
		for _, s := range m {
			if !yield(s, nil) {
				return
			}
		}
	}
}

// A SkippedRecord is a record of the archive, or a line of a log, that could not be used.
type SkippedRecord struct {
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Line      int    `json:"line,omitempty"`
	Cause     string `json:"cause"`
}

func (s *SkippedRecord) Error() string {
	if s.Line > 0 {
		return fmt.Sprintf("line %d: %s", s.Line, s.Cause)
	}
	return fmt.Sprintf("partition %d, offset %d: %s", s.Partition, s.Offset, s.Cause)
}

// A span runs from from, up to but not including to. A zero end is open.
type span struct{ from, to time.Time }

func (s span) check() error {
	if !s.to.IsZero() && !s.from.Before(s.to) {
		return fmt.Errorf("the range is empty: %s is not before %s", s.from.UTC().Format(time.RFC3339), s.to.UTC().Format(time.RFC3339))
	}
	return nil
}

func (s span) leadsIn(t time.Time) bool  { return t.Before(s.from) }
func (s span) tooEarly(t time.Time) bool { return t.Add(leadIn).Before(s.from) }
func (s span) tooLate(t time.Time) bool  { return !s.to.IsZero() && !t.Before(s.to) }
