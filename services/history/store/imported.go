package store

import (
	"database/sql"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/services/internal/usage/varint"
)

// A row is an imported interval. Its traffic is taken to be even.
type row struct {
	span
	wire.Counts
}

// rows are one source's, in order and without overlap.
type rows []row

func (r row) rate() float64 { return float64(r.Offered) / float64(r.to-r.from) }

// before returns the row's counts up to a second in it. Differences of these
// are whole, add up to the row, and never drop more than they offer.
func (r row) before(second int64) wire.Counts {
	switch second {
	case r.from:
		return wire.Counts{}
	case r.to:
		return r.Counts
	}
	share := func(n uint64) uint64 {
		hi, lo := bits.Mul64(n, uint64(second-r.from))
		quotient, _ := bits.Div64(hi, lo, uint64(r.to-r.from))
		return quotient
	}
	dropped, shadow := share(r.Dropped), share(r.ShadowDropped)
	return wire.Counts{Offered: share(r.Admitted()-r.ShadowDropped) + dropped + shadow, Dropped: dropped, ShadowDropped: shadow}
}

func (rs rows) encode() []byte {
	var data []byte
	var last span
	for _, r := range rs {
		data = binary.AppendUvarint(data, uint64(r.from-last.to))
		data = binary.AppendVarint(data, (r.to-r.from)-(last.to-last.from))
		data = appendCounts(data, r.Counts)
		last = r.span
	}
	return seal(data)
}

// readRow reads the row that follows last.
func readRow(r *varint.Reader, last span) row {
	from := last.to + int64(r.Uint())
	to := from + last.to - last.from + r.Int()
	if from < last.to || to <= from {
		r.Fail()
	}
	return row{span{from, to}, readCounts(r)}
}

// appendRows appends the blob's rows that overlap a time.
func appendRows(rs rows, blob []byte, within span) (rows, error) {
	r := unseal(blob)
	for last := (row{}); r.More() && last.to < within.to; {
		if last = readRow(r, last.span); last.to > within.from && last.from < within.to {
			rs = append(rs, last)
		}
	}
	return rs, r.Err()
}

// An importView reads one service's imports. The zero value has none.
type importView struct {
	tx *tx
	// live is when the service was heard in any zone. It hides every imported
	// row that it touches: an import's zone is often a guess, and to count the
	// same traffic twice would teach a limit that is twice too high.
	live spans

	// Scratch for add, which would otherwise allocate megabytes a series.
	rows       rows
	sum, spare []level
}

func (t *tx) importView(service string, within span) (importView, error) {
	var all span
	err := t.scan(`SELECT coalesce(min(first), 0), coalesce(max(last) + 1, 0) FROM imports WHERE service = ? AND last >= ? AND first < ?`,
		args{service, within.from, within.to}, &all.from, &all.to)
	if err != nil || all.to == 0 {
		return importView{}, err
	}
	rollups, err := t.rollups(service, all, false)
	if err != nil {
		return importView{}, err
	}
	h := heard{}
	for _, r := range rollups {
		h.add(r.heard)
	}
	slots, err := t.slots(service, all, packed)
	if err != nil {
		return importView{}, err
	}
	for _, slot := range slots {
		b, err := t.loadBlock(slot)
		if err != nil {
			return importView{}, err
		}
		h.add(b.heard())
	}
	return importView{tx: t, live: h.in("")}, nil
}

func (v *importView) visible(rs rows) rows {
	return slices.DeleteFunc(rs, func(r row) bool { return v.live.overlap(r.span) })
}

// each calls do for the sources of a series that overlap a time, in a fixed order.
func (v *importView) each(s usage.Series, within span, do func(source, []byte) error) error {
	if v.tx == nil {
		return nil
	}
	from := source{}
	from.Service = s.Service
	var blob sql.RawBytes
	return v.tx.each(`SELECT caller, procedure, zone, data FROM imports
		WHERE service = ?1 AND ?2 IN ('', caller) AND ?3 IN ('', procedure) AND ?4 IN ('', zone, substr(zone, 1, instr(zone, '/') - 1))
		AND +last >= ?5 AND +first < ?6 ORDER BY caller, procedure, zone`,
		args{s.Service, s.Caller, s.Procedure, s.Place, within.from, within.to},
		func() error { return do(from, blob) }, &from.Caller, &from.Procedure, &from.zone, &blob)
}

// add adds the series' imported traffic to its points.
func (v *importView) add(points []usage.Point, g grid, s usage.Series) error {
	v.sum = v.sum[:0]
	err := v.each(s, g.span, func(_ source, blob []byte) (err error) {
		if v.rows, err = appendRows(v.rows[:0], blob, g.span); err != nil {
			return err
		}
		rs := v.visible(v.rows)
		for _, r := range rs {
			g.split(r.span, func(i int64, part span) { addCounts(&points[i], r.before(part.to).Minus(r.before(part.from))) })
		}
		v.sum, v.spare = addLevels(v.spare[:0], v.sum, rs), v.sum
		return nil
	})
	for _, l := range v.sum {
		g.split(l.span, func(i int64, part span) {
			points[i].Seconds += uint32(part.to - part.from)
			addPeak(&points[i], l.rate, part.from, l.isMean)
		})
	}
	return err
}

// split calls do for the part of s in each step.
func (g grid) split(s span, do func(index int64, part span)) {
	from, to := max(s.from, g.from), min(s.to, g.to)
	for i := g.index(from); from < to; i++ {
		end := min(to, g.from+(i+1)*g.step)
		do(i, span{from, end})
		from = end
	}
}

// A level is a stretch of time at one rate.
type level struct {
	span
	rate   float64
	isMean bool
}

// addLevels appends the sum of levels and rows to out. It uses levels up.
func addLevels(out, levels []level, rs rows) []level {
	for _, r := range rs {
		for add := (level{r.span, r.rate(), r.to-r.from > 1}); add.from < add.to; {
			if len(levels) == 0 {
				out = append(out, add)
				break
			}
			// Whichever starts first runs alone until the other starts.
			next, l := add, &levels[0]
			switch {
			case l.from < add.from:
				next = *l
				next.to = min(l.to, add.from)
			case add.from < l.from:
				next.to = min(add.to, l.from)
			default:
				next = level{span{add.from, min(l.to, add.to)}, l.rate + add.rate, l.isMean || add.isMean}
			}
			out = append(out, next)
			add.from, l.from = max(add.from, next.to), max(l.from, next.to)
			if l.from == l.to {
				levels = levels[1:]
			}
		}
	}
	return append(out, levels...)
}
