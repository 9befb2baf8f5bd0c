// Package exportfile turns stored rows into lines for people and spreadsheets.
package exportfile

import (
	"cmp"
	"encoding/csv"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/output"
	"github.com/grl/grl/services/internal/usage"
)

// A Line is one bucket's traffic in one interval. Each request is in one line.
type Line struct {
	Key
	Offered uint64 `json:"offered"`
	// Admitted includes ShadowDropped.
	Admitted      uint64 `json:"admitted"`
	Dropped       uint64 `json:"dropped"`
	ShadowDropped uint64 `json:"shadow_dropped"`
}

// A Key is what a line is the sum of.
type Key struct {
	Time      time.Time `json:"time"`
	Seconds   int64     `json:"seconds"`
	Caller    string    `json:"caller"`
	Procedure string    `json:"procedure"`
	// Zone is empty for the sum of zones.
	Zone schema.Zone `json:"zone,omitempty"`
	// Rule refused all of the line's requests. It is empty for the rest, which has the drops
	// whose rule is unknown, and for the sum of rules.
	Rule string `json:"rule,omitempty"`
}

// Options say which rows add up to a line.
type Options struct {
	// Step is whole seconds, or 0 for rows as they are stored. A row counts whole
	// in the step where it starts, and a longer one stays as it is.
	Step   time.Duration
	ByZone bool
	ByRule bool
}

func (o Options) key(r usage.Row) Key {
	k := Key{Time: time.Unix(r.Time, 0).UTC(), Seconds: r.Interval, Caller: r.Caller, Procedure: r.Procedure}
	if step := int64(o.Step / time.Second); step >= r.Interval {
		k.Time, k.Seconds = time.Unix(r.Time/step*step, 0).UTC(), step
	}
	if o.ByZone {
		k.Zone = r.Zone
	}
	return k
}

// split yields the requests that each rule refused, if that is asked for, and then the rest.
func (o Options) split(r usage.Row) iter.Seq2[string, wire.Counts] {
	return func(yield func(string, wire.Counts) bool) {
		rest := wire.Counts{Offered: r.Offered, Dropped: r.Dropped, ShadowDropped: r.ShadowDropped}
		if !o.ByRule {
			yield("", rest)
			return
		}
		for _, d := range r.Rules {
			c := wire.Counts{Offered: d.Dropped + d.ShadowDropped, Dropped: d.Dropped, ShadowDropped: d.ShadowDropped}
			if rest = rest.Minus(c); !yield(d.Rule, c) {
				return
			}
		}
		if rest.Offered > 0 {
			yield("", rest)
		}
	}
}

// Lines adds up rows, which must come in order of time. It holds one step's lines.
func Lines(rows iter.Seq2[usage.Row, error], opts Options) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		sums := map[Key]Line{}
		flush := func() bool {
			defer clear(sums)
			for _, key := range slices.SortedFunc(maps.Keys(sums), compare) {
				if !yield(sums[key], nil) {
					return false
				}
			}
			return true
		}
		step, current := max(int64(opts.Step/time.Second), 1), int64(0)
		for r, err := range rows {
			if err != nil {
				yield(Line{}, err)
				return
			}
			if r.Time/step != current && !flush() {
				return
			}
			current = r.Time / step
			for rule, c := range opts.split(r) {
				key := opts.key(r)
				key.Rule = rule
				l := sums[key]
				sums[key] = Line{key, l.Offered + c.Offered, l.Admitted + c.Admitted(), l.Dropped + c.Dropped, l.ShadowDropped + c.ShadowDropped}
			}
		}
		flush()
	}
}

func compare(a, b Key) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure),
		cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(a.Rule, b.Rule))
}

// JSON writes an object a line, with names exactly as stored, and returns how many.
func JSON(w io.Writer, lines iter.Seq2[Line, error]) (n int, err error) {
	for l, err := range lines {
		if err != nil {
			return n, err
		}
		if err := output.JSON(w, l); err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

// CSV writes the lines under a header, or nothing if there are none, and returns how many.
func (o Options) CSV(w io.Writer, lines iter.Seq2[Line, error]) (n int, err error) {
	table := csv.NewWriter(w)
	defer table.Flush()
	for l, err := range lines {
		if err != nil {
			return n, err
		}
		header := []string{"time", "caller", "procedure", "offered", "admitted", "dropped", "shadow_dropped", "seconds"}
		cells := []string{l.Time.Format(time.RFC3339), cell(l.Caller), cell(l.Procedure),
			count(l.Offered), count(l.Admitted), count(l.Dropped), count(l.ShadowDropped), strconv.FormatInt(l.Seconds, 10)}
		if l.Zone != "" {
			header, cells = append(header, "zone"), append(cells, string(l.Zone))
		}
		if o.ByRule {
			header, cells = append(header, "rule"), append(cells, cell(l.Rule))
		}
		if n++; n == 1 {
			_ = table.Write(header) // A failure stays, for the next Write to return.
		}
		if err := table.Write(cells); err != nil {
			return n, err
		}
	}
	table.Flush()
	return n, table.Error()
}

func count(n uint64) string { return strconv.FormatUint(n, 10) }

// cell keeps a name text, by an apostrophe before whatever could start a formula.
// Where lists are separated by semicolons, a spreadsheet starts a cell after each.
func cell(name string) string {
	parts := strings.Split(output.Text(name), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if strings.IndexAny(start, "=+-@＝＋－＠'") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
