package aggregator

import (
	"encoding/binary"
	"slices"
	"unique"

	"github.com/grl/grl/schema/wire"
)

// Estimates of memory, in bytes.
const (
	pageBytes       = 200
	openCellBytes   = 200
	closedCellBytes = 8
)

// A page is one second of one service. It is open for a few seconds and then
// kept for minutes, so a closed page is packed.
type page struct {
	service string
	offered uint64

	// While it is open:
	index map[wire.Key]int
	cells []cell

	// While it is closed: names that every second shares, and three varints for each.
	names  []unique.Handle[wire.Key]
	packed []byte
}

type cell struct {
	key    wire.Key
	counts wire.Counts
}

func (p *page) isOpen() bool { return p.index != nil }

func (p *page) size() int {
	return pageBytes + openCellBytes*len(p.cells) + closedCellBytes*len(p.names) + len(p.packed)
}

// add refuses a count that would make the record unreadable. b is the entry's
// bucket in the totals, or nil; it remembers the cell, which spares a lookup.
func (p *page) add(entry *wire.BucketReport, b *bucket, folder *wire.Folder) bool {
	if entry.Offered > wire.MaxCount-p.offered {
		return false
	}
	if entry.Offered == 0 {
		return true
	}
	p.offered += entry.Offered
	if b == nil {
		b = &bucket{key: entry.Key()}
	}
	if b.cell >= len(p.cells) || p.cells[b.cell].key != b.key {
		var known bool
		if b.cell, known = p.index[b.key]; !known {
			b.cell = p.cell(admit(p.index, b.key, float64(entry.Offered), folder))
		}
	}
	p.cells[b.cell].counts = p.cells[b.cell].counts.Plus(entry.Counts())
	return true
}

func (p *page) cell(key wire.Key) int {
	i, known := p.index[key]
	if !known {
		i = len(p.cells)
		p.index[key] = i
		p.cells = append(p.cells, cell{key: key})
	}
	return i
}

// close packs the page, and returns all that it has ever counted.
func (p *page) close(folder *wire.Folder) *wire.ServiceRecord {
	if len(p.cells) > wire.MaxBuckets {
		p.fold(folder)
	}
	record := &wire.ServiceRecord{Service: p.service, Buckets: make([]*wire.BucketRecord, len(p.cells))}
	buckets := make([]wire.BucketRecord, len(p.cells))
	p.names = make([]unique.Handle[wire.Key], len(p.cells))
	for i, c := range p.cells {
		b := &buckets[i]
		b.Caller, b.Procedure = c.key.MarkedCaller(), c.key.Procedure
		b.Offered, b.Dropped, b.ShadowDropped = c.counts.Offered, c.counts.Dropped, c.counts.ShadowDropped
		record.Buckets[i] = b
		p.names[i] = unique.Make(c.key)
		for _, n := range [...]uint64{b.Offered, b.Dropped, b.ShadowDropped} {
			p.packed = binary.AppendUvarint(p.packed, n)
		}
	}
	p.index, p.cells, p.packed = nil, nil, slices.Clone(p.packed)
	return record
}

func (p *page) fold(folder *wire.Folder) {
	cells := p.cells
	keys := make([]wire.Key, len(cells))
	for i, c := range cells {
		keys[i] = c.key
	}
	p.index, p.cells = map[wire.Key]int{}, nil
	for from, key := range folder.Fold(keys, func(i int) float64 { return float64(cells[i].counts.Offered) }) {
		into := p.cell(key)
		p.cells[into].counts = p.cells[into].counts.Plus(cells[from].counts)
	}
}

func (p *page) reopen() {
	unpack := func() uint64 {
		n, width := binary.Uvarint(p.packed)
		p.packed = p.packed[width:]
		return n
	}
	p.index = make(map[wire.Key]int, len(p.names))
	for _, name := range p.names {
		i := p.cell(name.Value())
		p.cells[i].counts = wire.Counts{Offered: unpack(), Dropped: unpack(), ShadowDropped: unpack()}
	}
	p.names, p.packed = nil, nil
}
