package store

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

// A cell is a series' traffic in one minute, or whatever the resolution is.
// Only cells with traffic exist. The cell's start follows from peakTime.
type cell struct {
	wire.Counts
	peak     uint64
	peakTime int64
}

// cells are in order of time.
type cells []cell

// extended adds a cell that starts no earlier than any other.
func (cs cells) extended(c cell, resolution int64) cells {
	if len(cs) == 0 || cs[len(cs)-1].peakTime < floor(c.peakTime, resolution) {
		return append(cs, c)
	}
	last := &cs[len(cs)-1]
	last.Counts = last.Plus(c.Counts)
	if c.peak > last.peak {
		last.peak, last.peakTime = c.peak, c.peakTime
	}
	return cs
}

// merged adds up cells that are in any order.
func (cs cells) merged(resolution int64) cells {
	slices.SortFunc(cs, func(a, b cell) int { return cmp.Compare(a.peakTime, b.peakTime) })
	out := cs[:0]
	for _, c := range cs {
		out = out.extended(c, resolution)
	}
	// Cells of the same time, from folded names or late zones, no longer show
	// their joint busiest second. It was at least their mean.
	for i, c := range out {
		out[i].peak = max(c.peak, (c.Offered+uint64(resolution)-1)/uint64(resolution))
	}
	return out
}

func (cs cells) encode(start int64) []byte {
	data := make([]byte, 0, 6*len(cs)+4)
	for _, c := range cs {
		data = binary.AppendUvarint(data, uint64(c.peakTime-start))
		data = binary.AppendUvarint(appendCounts(data, c.Counts), c.peak)
		start = c.peakTime
	}
	return seal(data)
}

// appendCells appends what encode wrote.
func appendCells(cs cells, blob []byte, start int64) (cells, error) {
	r := unseal(blob)
	for r.More() {
		start += int64(r.Uint())
		cs = append(cs, cell{Counts: readCounts(r), peak: r.Uint(), peakTime: start})
	}
	return cs, r.Err()
}

// seriesOf returns every series that a bucket counts in. An extra bucket is in
// no pair's, because the pairs add up to the service.
func seriesOf(service string, key wire.Key, zone schema.Zone) []usage.Series {
	all := make([]usage.Series, 0, 12)
	for _, place := range []schema.Place{schema.Place(zone), schema.Place(zone.Region()), ""} {
		for _, k := range []wire.Key{key, {Caller: key.Caller}, {Procedure: key.Procedure}, {}} {
			if !key.IsExtra() || k != key && key.Kind.AddsTo(k.Caller != "", k.Procedure != "") {
				all = append(all, usage.Series{Service: service, Caller: k.Caller, Procedure: k.Procedure, Place: place})
			}
		}
	}
	return all
}

func compareSeries(a, b usage.Series) int {
	return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure), cmp.Compare(a.Place, b.Place))
}

// derive sums each wanted series second by second, so that its peaks are true.
// A nil wanted means all.
func (b *block) derive(service string, resolution int64, wanted map[usage.Series]bool) map[usage.Series]cells {
	var (
		series  numbering[usage.Series]
		sums    []wire.Counts // of the current second, by series
		touched []int
		derived []cells
		targets = map[schema.Zone][][]int{} // by key
	)
	targetsOf := func(key int, zone schema.Zone) []int {
		found := []int{}
		for _, s := range seriesOf(service, b.keys.values[key], zone) {
			if wanted == nil || wanted[s] {
				found = append(found, series.of(s))
			}
		}
		more := len(series.values) - len(sums)
		sums, derived = append(sums, make([]wire.Counts, more)...), append(derived, make([]cells, more)...)
		return found
	}

	records := b.counted()
	for i, r := range records {
		if targets[r.zone] == nil {
			targets[r.zone] = make([][]int, len(b.keys.values))
		}
		byKey := targets[r.zone]
		for _, e := range r.entries {
			if byKey[e.key] == nil {
				byKey[e.key] = targetsOf(e.key, r.zone)
			}
			for _, s := range byKey[e.key] {
				if sums[s].Offered == 0 {
					touched = append(touched, s)
				}
				sums[s] = sums[s].Plus(e.Counts)
			}
		}
		if i+1 < len(records) && records[i+1].second == r.second {
			continue
		}
		for _, s := range touched {
			derived[s] = derived[s].extended(cell{sums[s], sums[s].Offered, r.second}, resolution)
			sums[s] = wire.Counts{}
		}
		touched = touched[:0]
	}

	bySeries := make(map[usage.Series]cells, len(derived))
	for s, cs := range derived {
		bySeries[series.values[s]] = cs
	}
	return bySeries
}
