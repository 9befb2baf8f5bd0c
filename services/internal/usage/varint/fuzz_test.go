package varint

import (
	"encoding/binary"
	"errors"
	"math"
	"testing"
)

func FuzzReader(f *testing.F) {
	f.Add(uint64(0), int64(-1), "", uint(0))
	f.Add(uint64(math.MaxUint64), int64(math.MinInt64), "maps\xff", uint(21))
	f.Fuzz(func(t *testing.T, u uint64, i int64, text string, cut uint) {
		data := AppendText(binary.AppendVarint(binary.AppendUvarint(nil, u), i), text)
		if r := NewReader(data); r.Uint() != u || r.Int() != i || r.Text() != text || r.More() || r.Err() != nil {
			t.Errorf("%x was not read back", data)
		}
		short := data[:cut%uint(len(data))]
		r := NewReader(short)
		if _, _, got := r.Uint(), r.Int(), r.Text(); got != "" || r.More() || !errors.Is(r.Err(), ErrDamaged) {
			t.Errorf("%x, cut short, gave %q, %v", short, got, r.Err())
		}
	})
}
