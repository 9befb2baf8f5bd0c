package store

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage/varint"
)

// seal ends a blob with its checksum, since SQLite checks only its own structure.
func seal(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// unseal returns a reader of the blob, which has failed if the checksum is wrong.
func unseal(blob []byte) *varint.Reader {
	n := max(0, len(blob)-crc32.Size)
	r := varint.NewReader(blob[:n])
	if len(blob) < crc32.Size || binary.BigEndian.Uint32(blob[n:]) != crc32.ChecksumIEEE(blob[:n]) {
		r.Fail()
	}
	return r
}

// appendCounts spends one bit on drops where there are none, as is usual.
func appendCounts(data []byte, c wire.Counts) []byte {
	if c.Dropped == 0 && c.ShadowDropped == 0 {
		return binary.AppendUvarint(data, c.Offered<<1)
	}
	data = binary.AppendUvarint(data, c.Offered<<1|1)
	return binary.AppendUvarint(binary.AppendUvarint(data, c.Dropped), c.ShadowDropped)
}

func readCounts(r *varint.Reader) wire.Counts {
	head := r.Uint()
	if head&1 == 0 {
		return wire.Counts{Offered: head >> 1}
	}
	return wire.Counts{Offered: head >> 1, Dropped: r.Uint(), ShadowDropped: r.Uint()}
}

func appendDrops(data []byte, drops wire.Drops, rules *numbering[string]) []byte {
	data = binary.AppendUvarint(data, uint64(len(drops)))
	for _, d := range drops {
		for _, n := range [...]uint64{uint64(rules.of(d.Rule)), d.Dropped, d.ShadowDropped} {
			data = binary.AppendUvarint(data, n)
		}
	}
	return data
}

func readDrops(r *varint.Reader, rules []string) (drops wire.Drops) {
	for range r.Len() {
		rule := r.Uint()
		if rule >= uint64(len(rules)) {
			r.Fail()
			return nil
		}
		drops = drops.Add(wire.Drop{Rule: rules[rule], Dropped: r.Uint(), ShadowDropped: r.Uint()})
	}
	return drops
}
