// Package usage holds the questions that history answers, and its answers. It
// is not offered to other programs.
package usage

import (
	"errors"
	"fmt"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// The largest query.
const (
	MaxSeries = 4096
	MaxPoints = 2_000_000 // series times steps
)

// A Series is a sum of one service's buckets. An empty caller, procedure or
// place sums over all of them. A name that ends in * is an overflow bucket, not
// a pattern.
type Series struct {
	Service   string       `json:"service"`
	Caller    string       `json:"caller,omitempty"`
	Procedure string       `json:"procedure,omitempty"`
	Place     schema.Place `json:"place,omitempty"`
}

// A Point is one step of a series. A step with no data has no point; a step in
// which the service was heard without this traffic has a point of zeros.
type Point struct {
	// Time is the start of the step, in Unix seconds.
	Time int64 `json:"time"`
	// Seconds is how many seconds had data, and is never 0. It exceeds the step
	// where history is kept coarser than was asked: a stored point counts whole
	// in the step where it starts.
	Seconds uint32 `json:"seconds"`
	// Offered includes the other two.
	Offered       uint64 `json:"offered"`
	Dropped       uint64 `json:"dropped"`
	ShadowDropped uint64 `json:"shadow_dropped"`
	// Peak is what was offered in the busiest second, and PeakTime the first
	// such second.
	Peak     float64 `json:"peak"`
	PeakTime int64   `json:"peak_time"`
	// PeakIsMean marks a peak that is the mean rate of an imported row longer
	// than a second. The true busiest second was at least as high.
	PeakIsMean bool `json:"peak_is_mean,omitempty"`
}

// Rate returns the mean offered a second, over the seconds with data.
func (p Point) Rate() float64 { return float64(p.Offered) / float64(p.Seconds) }

// A Query asks for every step that overlaps [From, To). Steps start at
// multiples of Step in Unix time. The answer has a list of points for each
// series, in order.
type Query struct {
	Series []Series      `json:"series"`
	From   time.Time     `json:"from"`
	To     time.Time     `json:"to"`
	Step   time.Duration `json:"step"`
}

// Bounds returns the start of the first step and the end of the last, in Unix
// seconds. The query must be valid.
func (q Query) Bounds() (from, to int64) {
	step := int64(q.Step / time.Second)
	last := q.To.Add(-time.Nanosecond).Unix()
	return q.From.Unix() / step * step, (last/step + 1) * step
}

// Steps returns the most points that one series can have. The query must be valid.
func (q Query) Steps() int64 {
	from, to := q.Bounds()
	return (to - from) / int64(q.Step/time.Second)
}

// Validate says why a query cannot be answered.
func (q Query) Validate() error {
	switch {
	case q.Step < time.Second || q.Step%time.Second != 0:
		return fmt.Errorf("the step is %s; want a whole number of seconds", q.Step)
	case q.From.Unix() < 0 || q.To.Year() > 9999:
		return errors.New("the range must lie in the years 1970 to 9999")
	case !q.From.Before(q.To):
		return fmt.Errorf("the range from %s to %s is empty", q.From.Format(time.RFC3339), q.To.Format(time.RFC3339))
	case len(q.Series) > MaxSeries:
		return fmt.Errorf("%d series in one query; the most is %d", len(q.Series), MaxSeries)
	case int64(len(q.Series))*q.Steps() > MaxPoints:
		return fmt.Errorf("%d series of %d steps are over %d points; ask for fewer series, less time or a longer step",
			len(q.Series), q.Steps(), MaxPoints)
	}
	for _, s := range q.Series {
		if s.Service == "" {
			return errors.New("a series names no service")
		}
		if parsed, _ := schema.ParsePlace(string(s.Place)); parsed != s.Place {
			return fmt.Errorf("%.140q is not a region (us) or a zone (us/a) in lower case", s.Place)
		}
	}
	return nil
}

// A Service is one that history knows, with its first and latest second of data.
type Service struct {
	Name   string    `json:"name"`
	First  time.Time `json:"first"`
	Latest time.Time `json:"latest"`
}

// LongestRow is the longest that counted traffic is kept in. Such rows start at multiples of it.
const LongestRow = 5 * time.Minute

// A Row is one bucket's traffic in one zone, at the finest resolution kept.
type Row struct {
	// Time is the start, in Unix seconds, and Interval the length in seconds.
	Time     int64 `json:"time"`
	Interval int64 `json:"interval"`
	schema.Bucket
	Zone          schema.Zone `json:"zone"`
	Offered       uint64      `json:"offered"`
	Dropped       uint64      `json:"dropped"`
	ShadowDropped uint64      `json:"shadow_dropped"`
	// Peak is what was offered in the busiest second; if Imported, the mean rate.
	Peak     float64 `json:"peak"`
	Imported bool    `json:"imported,omitempty"`
	// Rules made the drops, as far as that is known.
	Rules wire.Drops `json:"rules,omitempty"`
}

// Add takes in another row, and widens r's time to cover it.
func (r *Row) Add(other Row) {
	end := max(r.Time+r.Interval, other.Time+other.Interval)
	r.Time = min(r.Time, other.Time)
	r.Interval, r.Peak, r.Imported = end-r.Time, max(r.Peak, other.Peak), r.Imported || other.Imported
	r.Offered += other.Offered
	r.Dropped += other.Dropped
	r.ShadowDropped += other.ShadowDropped
	r.Rules = r.Rules.Add(other.Rules...)
}

// Drops returns Rules and, with no name, any drops whose rule is unknown.
func (r Row) Drops() wire.Drops {
	if rest := r.Rules.Unknown(wire.Counts{Dropped: r.Dropped, ShadowDropped: r.ShadowDropped}); rest != (wire.Drop{}) {
		return append(wire.Drops{rest}, r.Rules...)
	}
	return r.Rules
}

// Admitted returns the requests that were served, shadow-dropped ones included.
func (r Row) Admitted() uint64 { return r.Offered - r.Dropped }
