package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/grl/grl/schema"
)

// scanExport reads grl history export --json.
func (f *File) scanExport(text *bufio.Reader) error {
	return f.eachLine(text, maxLineBytes, func(number int, data []byte) error {
		var line struct {
			Time                          time.Time
			Caller, Procedure, Zone, Rule string
			Seconds, Offered, Dropped     uint64
			ShadowDropped                 uint64 `json:"shadow_dropped"`
		}
		if err := json.Unmarshal(data, &line); err != nil {
			return f.problem(number, "not a line of grl history export --json: %v", err)
		}
		r := Record{
			Time: line.Time.UTC(), Bucket: schema.Bucket{Caller: line.Caller, Procedure: line.Procedure}, rule: line.Rule, Line: number,
			Requests: line.Offered, Dropped: line.Dropped, ShadowDropped: line.ShadowDropped,
		}
		if err := r.place(line.Seconds, line.Zone); err != nil {
			return f.problem(number, "%v", err)
		} else if r.Requests > MaxRequests {
			return f.problem(number, "%d is more than the %d requests that a row may hold", r.Requests, uint64(MaxRequests))
		}
		return f.add(r)
	})
}

// completeExport reads the columns that only the CSV of grl history export has.
func (t *table) completeExport(r *Record, cells []string) (err error) {
	text := func(name string) string {
		for i, own := range t.names {
			if sameName(own, name) {
				return cell(cells, i)
			}
		}
		return ""
	}
	var counts [3]uint64
	for i, name := range [...]string{"seconds", "dropped", "shadow_dropped"} {
		if counts[i], _, err = t.count(text(name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	r.Dropped, r.ShadowDropped = counts[1], counts[2]
	r.Caller, r.Procedure, r.rule = unguarded(r.Caller), unguarded(r.Procedure), text("rule")
	return r.place(counts[0], text("zone"))
}

// place sets the interval, and the zone if there is one.
func (r *Record) place(seconds uint64, zone string) (err error) {
	if most := uint64(longestSilence / time.Second); seconds < 1 || seconds > most {
		return fmt.Errorf("seconds is %d; want from 1 to %d", seconds, most)
	}
	r.Interval = time.Duration(seconds) * time.Second
	if zone != "" {
		r.Zone, err = schema.ParseZone(zone)
	}
	return err
}

// unguarded takes off the apostrophes by which the export keeps a name from being a formula.
func unguarded(name string) string {
	return strings.ReplaceAll(strings.TrimPrefix(name, "'"), ";'", ";")
}
