package store

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/grl/grl/schema/wire"
)

// fuzzBlob gives recode blobs with a right checksum, which the fuzzer would
// never find. What is read must be written in a form that reads the same, and
// no blob may be read with a bit flipped.
func fuzzBlob(f *testing.F, seed []byte, recode func(blob []byte) ([]byte, error)) {
	if again, err := recode(seed); err != nil || !bytes.Equal(again, seed) {
		f.Fatalf("%x became %x, %v", seed, again, err)
	}
	f.Add(seed[:len(seed)-crc32.Size], uint(0))
	f.Fuzz(func(t *testing.T, data []byte, bit uint) {
		first, err := recode(seal(slices.Clone(data)))
		if err != nil {
			return
		}
		if second, err := recode(first); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%x became %x, %v", first, second, err)
		}
		first[bit/8%uint(len(first))] ^= 1 << (bit % 8)
		if _, err := recode(first); err == nil {
			t.Errorf("%x was read though it is damaged", first)
		}
	})
}

var someDrops = wire.Counts{Offered: 1100, Dropped: 300, ShadowDropped: 50}

func FuzzBlock(f *testing.F) {
	b := newBlock(t0)
	eats, rides := b.keys.of(wire.Key{Caller: "eats", Procedure: "/geocode"}), b.keys.of(wire.Key{Caller: "rides", Procedure: "/eta"})
	b.offer(moment{t0 + 1, lane{"us/a", wire.AllShards}}, []entry{{rides, someDrops, wire.Drops{{Rule: "cap", Dropped: 1}}}, {eats, wire.Counts{Offered: 7}, nil}})
	b.offer(moment{t0 + 2, lane{"eu/a", 1}}, nil)
	fuzzBlob(f, b.encode(), func(blob []byte) ([]byte, error) {
		b := newBlock(t0)
		err := b.addPart(blob)
		return b.encode(), err
	})
}

func FuzzCells(f *testing.F) {
	fuzzBlob(f, cells{{someDrops, 90, t0 + 5}, {wire.Counts{Offered: 1}, 1, t0 + 70}}.encode(t0), func(blob []byte) ([]byte, error) {
		cs, err := appendCells(nil, blob, t0)
		return cs.encode(t0), err
	})
}

func FuzzHeard(f *testing.F) {
	fuzzBlob(f, heard{{"us/a", wire.AllShards}: {{t0, t0 + 5}, {t0 + 9, t0 + 10}}, {"eu/a", 1}: {{t0, t0 + 1}}}.encode(), func(blob []byte) ([]byte, error) {
		h, err := decodeHeard(blob)
		return h.encode(), err
	})
}

func FuzzImportedRows(f *testing.F) {
	fuzzBlob(f, rows{{span{t0, t0 + 60}, someDrops}, {span{t0 + 120, t0 + 121}, wire.Counts{}}}.encode(), func(blob []byte) ([]byte, error) {
		rs, err := appendRows(nil, blob, always)
		if err != nil {
			return nil, err
		}
		for _, r := range rs {
			r.before(r.from + (r.to-r.from)/2) // divides by the row's length
		}
		return rs.encode(), nil
	})
}
