package controller

import (
	"math"
	"slices"
)

// allocate divides a limit among demands, which are listed by tier. Each tier
// gets what those before it leave, and shares that by max-min fairness: small
// demands are met in full, and the large ones get equal parts of the rest.
//
// It returns for each tier the most that one demand gets, or +Inf if all are met.
// So a demand d passes min(1, most/d). With one demand, the share to drop is
// (offered − limit) / offered.
func allocate(limit float64, tiers [][]float64) (most []float64) {
	for _, demands := range tiers {
		most = append(most, waterLevel(demands, limit))
		for _, d := range demands {
			limit -= d
		}
	}
	return most
}

// waterLevel returns the cap on each demand under which they sum to capacity,
// or +Inf if they fit as they are.
func waterLevel(demands []float64, capacity float64) float64 {
	if capacity <= 0 {
		return 0
	}
	for i, d := range slices.Sorted(slices.Values(demands)) {
		if level := capacity / float64(len(demands)-i); d > level {
			return level
		}
		capacity -= d
	}
	return math.Inf(1)
}
