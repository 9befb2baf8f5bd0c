package usage

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/grl/grl/services/internal/usage/varint"
)

const encodingVersion = 1

// Each point starts with flags that say which of its fields follow.
const (
	newStride = 1 << iota
	newSeconds
	hasDrops
	fractionalPeak
	peakIsMean
)

// Encode writes an answer compactly: a list of points for each series.
func Encode(answer [][]Point) []byte {
	data := binary.AppendUvarint([]byte{encodingVersion}, uint64(len(answer)))
	for _, points := range answer {
		data = binary.AppendUvarint(data, uint64(len(points)))
		var last Point
		var stride int64
		for _, p := range points {
			at := len(data)
			data = append(data, 0)
			if p.Time-last.Time != stride {
				stride = p.Time - last.Time
				data[at] |= newStride
				data = binary.AppendVarint(data, stride)
			}
			if p.Seconds != last.Seconds {
				data[at] |= newSeconds
				data = binary.AppendUvarint(data, uint64(p.Seconds))
			}
			data = binary.AppendUvarint(data, p.Offered)
			if p.Dropped != 0 || p.ShadowDropped != 0 {
				data[at] |= hasDrops
				data = binary.AppendUvarint(binary.AppendUvarint(data, p.Dropped), p.ShadowDropped)
			}
			peak := uint64(p.Peak)
			if float64(peak) != p.Peak {
				data[at] |= fractionalPeak
				peak = math.Float64bits(p.Peak)
			}
			data = binary.AppendVarint(binary.AppendUvarint(data, peak), p.PeakTime-p.Time)
			if p.PeakIsMean {
				data[at] |= peakIsMean
			}
			last = p
		}
	}
	return data
}

// Decode reads what Encode wrote.
func Decode(data []byte) ([][]Point, error) {
	r := varint.NewReader(data)
	if version := r.Uint(); version != encodingVersion {
		return nil, fmt.Errorf("an answer of version %d, want %d", version, encodingVersion)
	}
	answer := make([][]Point, r.Len())
	for i := range answer {
		if n := r.Len(); n > 0 {
			answer[i] = decodePoints(r, n)
		}
	}
	if r.More() {
		r.Fail()
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	return answer, nil
}

func decodePoints(r *varint.Reader, n int) []Point {
	points := make([]Point, n)
	var last Point
	var stride int64
	for i := range points {
		flags := r.Uint()
		if flags&newStride != 0 {
			stride = r.Int()
		}
		p := Point{Time: last.Time + stride, Seconds: last.Seconds, PeakIsMean: flags&peakIsMean != 0}
		if flags&newSeconds != 0 {
			p.Seconds = uint32(r.Uint())
		}
		p.Offered = r.Uint()
		if flags&hasDrops != 0 {
			p.Dropped, p.ShadowDropped = r.Uint(), r.Uint()
		}
		if peak := r.Uint(); flags&fractionalPeak != 0 {
			p.Peak = math.Float64frombits(peak)
		} else {
			p.Peak = float64(peak)
		}
		p.PeakTime = p.Time + r.Int()
		// A rate or a peak that is no number would become a limit.
		if p.Seconds == 0 || !(p.Peak >= 0 && p.Peak <= math.MaxUint64) {
			r.Fail()
		}
		points[i], last = p, p
	}
	return points
}
