package load

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"
)

// binsPerDoubling makes each bin about 4% wider than the one before.
const binsPerDoubling = 16

// A Histogram holds durations in sparse logarithmic bins, so that one can be
// kept for every second of every stream, and any of them summed.
type Histogram struct {
	bins  map[int]int
	count int
	max   time.Duration
}

func (h *Histogram) record(d time.Duration) {
	h.fill(int(math.Ceil(math.Log2(float64(max(d, 1)))*binsPerDoubling)), 1)
	h.max = max(h.max, d)
}

func (h *Histogram) add(o Histogram) {
	for bin, n := range o.bins {
		h.fill(bin, n)
	}
	h.max = max(h.max, o.max)
}

func (h *Histogram) fill(bin, n int) {
	if h.bins == nil {
		h.bins = map[int]int{}
	}
	h.bins[bin] += n
	h.count += n
}

// Quantile returns the duration that a share q of the values do not exceed,
// overstated by less than 5%. Quantile(1) is the exact maximum.
func (h Histogram) Quantile(q float64) time.Duration {
	rank := int(math.Ceil(q * float64(h.count)))
	for _, bin := range slices.Sorted(maps.Keys(h.bins)) {
		rank -= h.bins[bin]
		if rank <= 0 {
			return min(time.Duration(math.Ceil(math.Exp2(float64(bin)/binsPerDoubling))), h.max)
		}
	}
	return h.max
}

// MarshalJSON gives the usual percentiles, in milliseconds.
func (h Histogram) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		P50 float64 `json:"p50"`
		P90 float64 `json:"p90"`
		P99 float64 `json:"p99"`
		Max float64 `json:"max"`
	}{millis(h.Quantile(0.5)), millis(h.Quantile(0.9)), millis(h.Quantile(0.99)), millis(h.max)})
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
