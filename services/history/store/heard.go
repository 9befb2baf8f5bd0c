package store

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage/varint"
)

// A lane is a zone and a mask of its shards: what one aggregator listens to.
type lane struct {
	zone   schema.Zone
	shards uint64
}

func (l lane) compare(m lane) int {
	return cmp.Or(cmp.Compare(l.zone, m.zone), cmp.Compare(l.shards, m.shards))
}

func (l lane) appendTo(data []byte) []byte {
	// The usual mask has every bit set, so its complement takes one byte.
	return binary.AppendUvarint(varint.AppendText(data, string(l.zone)), ^l.shards)
}

func readLane(r *varint.Reader) lane { return lane{schema.Zone(r.Text()), ^r.Uint()} }

func covers(place schema.Place, zone schema.Zone) bool {
	return place == "" || schema.Places{place}.Contains(zone)
}

// heard holds the seconds in which a service was heard. It tells a gap from
// zero traffic, and a record that was counted from one that was not.
type heard map[lane]spans

func (h heard) add(other heard) {
	for l, ss := range other {
		h[l] = append(h[l], ss...)
	}
}

// in returns the seconds in which any zone of place was heard.
func (h heard) in(place schema.Place) spans {
	var all spans
	for l, ss := range h {
		if covers(place, l.zone) {
			all = append(all, ss...)
		}
	}
	return all.joined()
}

// counted reports whether any of the lane's shards was heard in this second.
func (h heard) counted(l lane, second int64) bool {
	for other, ss := range h {
		if other.zone == l.zone && other.shards&l.shards != 0 && ss.overlap(span{second, second + 1}) {
			return true
		}
	}
	return false
}

func (h heard) encode() []byte {
	var data []byte
	for _, l := range slices.SortedFunc(maps.Keys(h), lane.compare) {
		h[l] = h[l].joined()
		data = binary.AppendUvarint(l.appendTo(data), uint64(len(h[l])))
		var last int64
		for _, s := range h[l] {
			data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(s.from-last)), uint64(s.to-s.from))
			last = s.to
		}
	}
	return seal(data)
}

func decodeHeard(blob []byte) (heard, error) {
	h, r := heard{}, unseal(blob)
	for r.More() {
		l := readLane(r)
		var last int64
		for range r.Len() {
			from := last + int64(r.Uint())
			last = from + int64(r.Uint())
			h[l] = append(h[l], span{from, last})
		}
	}
	return h, r.Err()
}
