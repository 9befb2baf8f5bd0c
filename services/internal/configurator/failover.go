package configurator

import (
	"maps"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

// withFailover makes one series of several places'. Its peak in each step is the
// most that any place would have carried had another failed, with the survivors
// sharing that traffic in proportion to their own. A zone can lose both a zone
// of its region and another region, one at a time.
//
// factors has each such peak over that of the busiest place, under its time.
func withFailover(places []placePoints) (points []usage.Point, factors map[int64]float64) {
	if len(places) == 1 {
		return places[0].points, nil
	}
	steps := map[int64][]*usage.Point{}
	regions := make([]string, len(places))
	for i, p := range places {
		regions[i] = schema.Zone(p.place).Region()
		for j := range p.points {
			point := &p.points[j]
			if steps[point.Time] == nil {
				steps[point.Time] = make([]*usage.Point, len(places))
			}
			steps[point.Time][i] = point
		}
	}
	factors = make(map[int64]float64, len(steps))
	byRegion := map[string]float64{}
	for _, start := range slices.Sorted(maps.Keys(steps)) {
		step := steps[start]
		sum, total := usage.Point{Time: start, PeakTime: start}, 0.0
		clear(byRegion)
		for i, p := range step {
			if p != nil {
				byRegion[regions[i]] += p.Peak
				total += p.Peak
				sum.Offered, sum.Dropped, sum.Seconds = sum.Offered+p.Offered, sum.Dropped+p.Dropped, max(sum.Seconds, p.Seconds)
			}
		}
		busiest := 0.0
		for i, p := range step {
			if p == nil || p.Peak == 0 {
				continue
			}
			var zone, region float64 // the largest that could fail
			for j, other := range step {
				if regions[j] != regions[i] {
					region = max(region, byRegion[regions[j]])
				} else if j != i && other != nil {
					zone = max(zone, other.Peak)
				}
			}
			own := byRegion[regions[i]]
			sum.Peak = max(sum.Peak, p.Peak*own/(own-zone), p.Peak*total/(total-region))
			if p.Peak > busiest {
				busiest, sum.PeakTime, sum.PeakIsMean = p.Peak, p.PeakTime, p.PeakIsMean
			}
		}
		points = append(points, sum)
		if busiest > 0 {
			factors[sum.PeakTime] = sum.Peak / busiest
		}
	}
	return points, factors
}
