package usage

import (
	"math"
	"reflect"
	"testing"
)

func FuzzDecode(f *testing.F) {
	f.Add(Encode(sample))
	f.Add(Encode([][]Point{{{Time: math.MaxInt64, Seconds: math.MaxUint32, Offered: math.MaxUint64, Peak: 1 << 60}}}))
	f.Add(Encode([][]Point{{{Offered: 1}}}))
	f.Add(Encode([][]Point{{{Seconds: 1, Peak: math.NaN()}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		answer, err := Decode(data)
		if err != nil {
			return
		}
		for _, points := range answer {
			for _, p := range points {
				// Limits and charts are made from these.
				if sum := p.Rate() + p.Peak; p.Peak < 0 || math.IsNaN(sum) || math.IsInf(sum, 0) {
					t.Fatalf("accepted %+v", p)
				}
			}
		}
		if again, err := Decode(Encode(answer)); err != nil || !reflect.DeepEqual(again, answer) {
			t.Errorf("%v became %v, %v", answer, again, err)
		}
	})
}
