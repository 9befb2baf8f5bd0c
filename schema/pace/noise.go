package pace

import "math"

// Traffic that arrives at random strays this many standard deviations from its
// mean about once in 4,000 counts.
const deviations = 3.5

// Noise returns how far chance can take a count from the expected one, when a
// request costs up to cost. It scales with cost, so the unit plays no part.
func Noise(expected, cost float64) float64 {
	// Small counts are skewed, and need room for a few whole requests.
	const requests = 3
	return deviations*math.Sqrt(expected*cost) + requests*cost
}

// Apart reports whether a and b differ by more than share of the smaller.
func Apart(a, b, share float64) bool { return math.Abs(a-b) > share*min(a, b) }
